# Your own texts.
_target_: byzlab.data.text.text_dataset
path: ??? # a table, as dataset=csv reads it; or plain text, for objective=next_token
sheet: null # of an .xlsx workbook; null: the one that has the text column
text_column: null # null: text
label_column: null # null: label. A list of them, for multilabel and regression
client_column: null # for partition=natural
speakers: null # whether plain text is speeches under lines such as "ROMEO:"; null: as it looks
# words, characters, or a Hugging Face name or folder. null: characters for next_token, else words
tokenizer: ${oc.select:model.pretrained,null}
vocabulary_size: null # of words or characters; null: 20000
max_length: 256 # in tokens
bag: false # a 0 or 1 for each token of the vocabulary, for models such as logreg and mlp
classes: null # labels to merge, as in {bad: [1, 2], good: [4, 5]}
num_classes: null # null: from the labels
test_path: null
test_share: null # held out if there is no test_path; null: 0.2
header: true
gaps: [NA, N/A, n/a, "#N/A", <NA>, "NaN", "nan", "NULL", "null", "?"] # in a label or a client
drop_gaps: [] # columns in which a gap drops its row
encoding: utf-8
