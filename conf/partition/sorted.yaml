_target_: byzlab.data.partitions.label_sorted
holders: null # only the first this many clients share the data; the others get one sample each
