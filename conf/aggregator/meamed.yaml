_target_: aggregators.coordinate.MeaMed
