_target_: byzlab.data.tabular.csv_dataset
path: ???
label_column: label
client_column: null # for partition=natural
categorical: [] # columns to encode one-hot
ignore: []
test_path: null
test_share: null # held out if there is no test_path; null: 0.2
standardize: true # each numeric column, by the training set's mean and deviation
encoding: utf-8
decimal: null # "." or ","; null: a comma if a number such as 0,5 shows it
