# Any torch Dataset of (input, label) pairs. Add its arguments with +dataset.train.NAME=VALUE.
_target_: byzlab.data.torch_datasets.from_torch
train:
  _target_: ???
test: null # another Dataset with its _target_; null: hold out a share of train
test_share: null # null: 0.2
num_classes: null # null: from the labels
