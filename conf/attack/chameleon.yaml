# A backdoor made to last by contrastive training. Dai and Li, ICML 2023.
defaults:
  - trigger: fixed
  - training: contrastive
  - sending: plain
  - _self_

_target_: byzlab.attacks.backdoors.composed.Composed
target: 0
poison_share: 0.109375 # 7 of 64
epochs: null # epochs or steps, and lr; null: as the server asks
steps: null
lr: null
size_factor: 1.0
loss_factor: 1.0
