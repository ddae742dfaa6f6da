# Random samples, in equal parts.
_target_: byzlab.data.partitions.iid
holders: null # only the first this many clients share the data; the others get one sample each
