# @package _global_
# The sentiment of film reviews, from which words they use.
defaults:
  - override /dataset: text
  - override /model: text_bag

dataset:
  path: text/imdb_5000.csv
  text_column: review
  label_column: sentiment
  max_length: 512
num_clients: 10
num_byzantine: 2
rounds: 20
eval_every: 5
local: { lr: 0.3 }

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
