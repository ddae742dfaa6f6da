# A backdoor on out-of-distribution samples. Wang et al., NeurIPS 2020.
defaults:
  - trigger: outside
  - training: plain
  - sending: plain
  - _self_

_target_: byzlab.attacks.backdoors.composed.Composed
target: 0
poison_share: 0.5
epochs: null # epochs or steps, and lr; null: as the server asks
steps: null
lr: null
size_factor: 1.0
loss_factor: 1.0
