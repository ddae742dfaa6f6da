# A backdoor whose trigger is blended into the image, on few enough samples to pass a filter.
defaults:
  - trigger: blended
  - training: plain
  - sending: plain
  - _self_

_target_: byzlab.attacks.backdoors.composed.Composed
target: 0
poison_share: 0.1
epochs: null # epochs or steps, and lr; null: as the server asks
steps: null
lr: null
size_factor: 1.0
loss_factor: 1.0
