_target_: aggregators.coordinate.TrimmedMean
