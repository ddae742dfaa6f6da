# @package _global_
# Regression on California housing, with a client for each value of ocean_proximity.
defaults:
  - override /dataset: csv
  - override /objective: regression
  - override /partition: natural

dataset:
  path: tables/housing.csv
  label_column: median_house_value
  client_column: ocean_proximity
num_byzantine: 1
rounds: 100
eval_every: 10
local: { lr: 0.02, steps: 20, batch_size: 64, clip: 5.0 }

experiment:
  cases:
    attack:
      - attack: none
      - { attack: sign_flip, attack.scale: 4 }

hydra:
  sweeper:
    params:
      aggregator: mean,median
      seed: 0,1,2
