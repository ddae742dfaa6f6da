# A file in LIBSVM's format, such as a9a or w8a.
_target_: byzlab.data.libsvm.libsvm_dataset
path: ???
test_path: null
test_share: null # held out if there is no test_path; null: 0.2
num_features: null # null: the highest index in the files
num_classes: null # null: from the labels
unit_rows: false # scale each sample to length 1
