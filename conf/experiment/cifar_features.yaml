# @package _global_
# A linear layer on a frozen ResNet-18's features of 300 CIFAR-10 JPEGs a class.
defaults:
  - override /dataset: image_folder
  - override /model: huggingface

dataset:
  path: cifar10_jpeg
  per_class: 300
model:
  name: timm/resnet18.a1_in1k
  tune: features
  image_size: 128
num_clients: 10
num_byzantine: 2
rounds: 30
eval_every: 10
local: { lr: 0.03 }

experiment:
  cases:
    attack:
      - attack: none
      - { attack: sign_flip, attack.scale: 6 }

hydra:
  sweeper:
    params:
      aggregator: mean,median
      seed: 0,1,2
