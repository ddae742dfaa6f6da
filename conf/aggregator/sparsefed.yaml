_target_: byzlab.aggregators.sparsefed.SparseFed
k: null # null: a tenth of the coordinates
bound: 1.0
momentum: 0.0
