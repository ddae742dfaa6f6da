# A backdoor sent only in the tensors that it needs. Zhuang, Yu, Wang, Hua, Li and Yuan, ICLR 2024.
defaults:
  - trigger: fixed
  - training: plain
  - sending: layerwise
  - _self_

_target_: byzlab.attacks.backdoors.composed.Composed
target: 0
poison_share: 0.5
epochs: null # epochs or steps, and lr; null: as the server asks
steps: null
lr: null
size_factor: 1.0
loss_factor: 1.0
