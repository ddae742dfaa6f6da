# LEAF's lines of the plays, by role.
_target_: byzlab.data.leaf.leaf_dataset
path: shakespeare # the folder that holds train/ and test/, here or under data_dir
