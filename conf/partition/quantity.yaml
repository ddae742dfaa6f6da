_target_: byzlab.data.partitions.quantity
alpha: 0.5
min_size: 1
holders: null # only the first this many clients share the data; the others get one sample each
