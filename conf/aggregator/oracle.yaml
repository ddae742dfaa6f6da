_target_: aggregators.mean.Oracle
weighting: auto
