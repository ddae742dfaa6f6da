_target_: byzlab.aggregators.oracle.Oracle
weighting: auto
