# The base rule, without the f rows that raise its error on a root set the most.
_target_: byzlab.aggregators.err_lfr.Rejection
by: error
base: trimmed_mean
root_size: 100
