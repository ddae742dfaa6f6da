# @package _global_
# The sentiment of film reviews, by all-MiniLM-L6-v2 with LoRA.
defaults:
  - override /dataset: text
  - override /model: huggingface

dataset:
  path: text/imdb_5000.csv
  text_column: review
  label_column: sentiment
  max_length: 128
model:
  name: sentence-transformers/all-MiniLM-L6-v2
  dropout: false
num_clients: 10
num_byzantine: 2
rounds: 80
eval_every: 80
# Each client sends one gradient, and the server runs Adam on their aggregate.
local: { lr: 1.0, steps: 1, batch_size: 4 }
server:
  lr: 0.003
  optimizer: { _target_: torch.optim.Adam }

experiment:
  cases:
    attack:
      - attack: none
      - { attack: sign_flip, attack.scale: 6 }

hydra:
  sweeper:
    params:
      aggregator: mean,median
