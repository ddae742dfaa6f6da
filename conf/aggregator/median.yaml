_target_: aggregators.coordinate.Median
