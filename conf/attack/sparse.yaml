_target_: byzlab.attacks.sparse.Sparse
z: null # null: as in alie
masked_z: 1.5
share: 0.005 # of the weights
mask: force # force, random or by_layer
size_factor: 1.0
loss_factor: 1.0
