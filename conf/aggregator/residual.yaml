_target_: byzlab.aggregators.residual.ResidualReweighting
lam: 2.0 # the paper's lambda
threshold: 0.1 # the paper's delta
