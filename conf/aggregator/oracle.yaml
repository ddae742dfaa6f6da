_target_: byzlab.aggregators.mean.Oracle
weighting: auto
