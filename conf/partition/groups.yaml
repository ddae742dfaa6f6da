_target_: byzlab.data.partitions.groups
bias: 0.5 # the chance that a sample goes to its own class's group; 1 / classes is IID
holders: null # only the first this many clients share the data; the others get one sample each
