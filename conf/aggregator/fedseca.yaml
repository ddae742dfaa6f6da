_target_: byzlab.aggregators.fedseca.FedSECA
sparsity: 0.9
momentum: 0.0
released: false # true: as the authors' code, where it differs
