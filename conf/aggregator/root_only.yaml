_target_: byzlab.aggregators.root_only.RootOnly
root_size: 100 # samples taken from the clients
