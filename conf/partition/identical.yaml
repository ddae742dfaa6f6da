_target_: byzlab.data.partitions.identical
