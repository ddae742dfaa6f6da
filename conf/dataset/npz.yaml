# Your own arrays.
_target_: byzlab.data.npz.npz_dataset
path: ???
test_share: null # held out if the file has no x_test; null: 0.2
num_classes: null # null: from the labels
