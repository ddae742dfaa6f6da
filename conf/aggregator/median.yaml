_target_: byzlab.aggregators.median.Median
