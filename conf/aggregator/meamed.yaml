_target_: byzlab.aggregators.meamed.MeaMed
