# Any data in LEAF's JSON format.
_target_: byzlab.data.leaf.leaf_dataset
path: ??? # the folder that holds train/ and test/
shape: null # of one sample; null: as it is stored
num_classes: null # null: from the labels
mean: 0.0
std: 1.0
