_target_: byzlab.aggregators.coordinate.TrimmedMean
