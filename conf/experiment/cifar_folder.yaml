# @package _global_
# A small CNN on CIFAR-10, from JPEG files.
defaults:
  - override /dataset: image_folder
  - override /model: cnn

dataset:
  path: cifar10_jpeg
model: { channels: [16, 32], kernel: 3, hidden: 128, padding: 1 }
num_clients: 10
num_byzantine: 2
rounds: 8
eval_every: 4
local: { lr: 0.02, momentum: 0.9 }

experiment:
  cases:
    attack:
      - attack: none
      - { attack: sign_flip, attack.scale: 6 }

hydra:
  sweeper:
    params:
      aggregator: mean,median
