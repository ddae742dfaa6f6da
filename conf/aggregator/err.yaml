_target_: byzlab.aggregators.rejection.Rejection
by: error
base: trimmed_mean
root_size: 100
