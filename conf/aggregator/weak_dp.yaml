_target_: byzlab.aggregators.weak_dp.WeakDP
bound: 3.0
std: 0.002
weighting: uniform
