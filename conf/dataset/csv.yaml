# Your own table: CSV, TSV, .xlsx, Parquet, ARFF or JSON.
_target_: byzlab.data.tabular.csv_dataset
path: ???
sheet: null # of an .xlsx workbook; null: the one that has the label column
header: true
# A column is a name, or a position: from 0, or negative from the end.
label_column: label # or a list of them, for multilabel and regression
classes: null # labels to merge, as in {healthy: [0], ill: [1, 2, 3, 4]}
client_column: null # for partition=natural
categorical: [] # columns to encode one-hot, besides those of text
numeric: [] # columns to read as numbers, though they look like identifiers
ignore: []
gaps: [NA, N/A, n/a, "#N/A", <NA>, "NaN", "nan", "NULL", "null", "?"] # besides an empty cell
drop_gaps: [] # columns in which a gap drops its row; in others it is filled
num_classes: null # null: from the labels
test_path: null
test_share: null # held out if there is no test_path; null: 0.2
standardize: true # each numeric column, by the training set's mean and deviation
encoding: utf-8
decimal: null # "." or ","; null: a comma if a number such as 0,5 shows it
