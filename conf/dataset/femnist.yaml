# LEAF's handwritten characters, by writer.
_target_: byzlab.data.leaf.leaf_dataset
path: femnist # the folder that holds train/ and test/, here or under data_dir
shape: [1, 28, 28]
num_classes: 62
mean: 0.0 # LEAF leaves the pixels in [0, 1], on a white ground
std: 1.0
