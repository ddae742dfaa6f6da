# The base rule, without the rows that either `err` or `lfr` drops.
_target_: byzlab.aggregators.err_lfr.Rejection
by: both
base: trimmed_mean
root_size: 100
