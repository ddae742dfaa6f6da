_target_: byzlab.aggregators.trimmed_mean.TrimmedMean
