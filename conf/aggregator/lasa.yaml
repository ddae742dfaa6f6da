_target_: byzlab.aggregators.lasa.Lasa
sparsity: 0.3 # the share of the matrices' entries that is zeroed
norm_radius: 1.0
sign_radius: 1.0
