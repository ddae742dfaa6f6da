# The base rule, without the f rows that raise its loss on a root set the most.
_target_: byzlab.aggregators.err_lfr.Rejection
by: loss
base: trimmed_mean
root_size: 100
