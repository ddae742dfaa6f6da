_target_: byzlab.aggregators.faba.Faba
