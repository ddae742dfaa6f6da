_target_: byzlab.data.partitions.label_shards
per_client: 2
holders: null # only the first this many clients share the data; the others get one sample each
