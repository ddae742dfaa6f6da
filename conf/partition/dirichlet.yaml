_target_: byzlab.data.partitions.dirichlet
alpha: 0.9
