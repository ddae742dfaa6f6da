# A backdoor whose trigger is learned against unlearning.
# Zhang, Jia, Chen, Lin and Wu, NeurIPS 2023.
defaults:
  - trigger: learned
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
