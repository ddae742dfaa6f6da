_target_: byzlab.data.partitions.by_class
without: null # clients that are passed over, and get one sample each
holders: null # only the first this many clients share the data; the others get one sample each
