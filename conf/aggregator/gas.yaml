_target_: byzlab.aggregators.gas.GradientSplitting
base: bulyan
groups: 1000
