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
num_clients: 10
num_byzantine: 2
rounds: 6
eval_every: 6
local:
  lr: 0.003
  steps: 8
  batch_size: 4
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
