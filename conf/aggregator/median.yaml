_target_: byzlab.aggregators.coordinate.Median
