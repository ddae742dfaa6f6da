_target_: byzlab.models.resnet.resnet20
norm: group # or batch
groups: null # of GroupNorm; null: 2
width: 16 # channels of the first stage
