_target_: byzlab.aggregators.bulyan.Bulyan
