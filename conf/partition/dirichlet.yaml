_target_: byzlab.data.partitions.dirichlet
alpha: 0.9
min_size: 1
balance: false # a client that holds its even share gets no part of later classes
holders: null # only the first this many clients share the data; the others get one sample each
