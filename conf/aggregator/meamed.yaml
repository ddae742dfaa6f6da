_target_: byzlab.aggregators.coordinate.MeaMed
