_target_: byzlab.data.partitions.similarity
share: 0.1 # of the data is dealt at random, and the rest sorted by label
holders: null # only the first this many clients share the data; the others get one sample each
