# Any torch Dataset of (input, label) pairs. Add its arguments with +dataset.train.NAME=VALUE.
_target_: byzlab.data.torch_datasets.from_torch
train:
  _target_: ???
test: null # another Dataset with its _target_; null: hold out a share of train
test_share: null # null: 0.2
num_classes: null # null: from the labels
lazy: false # read each batch when it is needed, with any random transform drawn afresh
collate: null # with lazy: { _target_: a function from a list of items to (inputs, labels) }
input_key: null # of items that are dictionaries; null: the one besides the label
label_key: label
