_target_: aggregators.bulyan.Bulyan
