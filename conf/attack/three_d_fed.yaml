# One backdoor under several disguises. Li, Ye, Hu, Li, Wang, Fang and Shi, IEEE S&P 2023.
defaults:
  - trigger: fixed
  - training: anchored
  - sending: camouflaged
  - _self_

_target_: byzlab.attacks.backdoors.composed.Composed
target: 0
poison_share: 0.5
epochs: null # epochs or steps, and lr; null: as the server asks
steps: null
lr: null
size_factor: 1.0
loss_factor: 1.0
