_target_: byzlab.aggregators.fltrust.FLTrust
root_size: 100 # samples taken from the clients
