_target_: byzlab.models.dense.mlp
hidden: 100 # or a list of widths
dropout: 0.0
batch_norm: false
