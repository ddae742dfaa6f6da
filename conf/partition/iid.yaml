_target_: byzlab.data.partitions.iid
