_target_: byzlab.models.resnet.resnet18
norm: group # or batch
groups: null # of GroupNorm; null: 2
width: 64 # channels of the first stage
