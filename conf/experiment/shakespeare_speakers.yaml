# @package _global_
# The next character of Shakespeare's plays, with each speaker as a client.
defaults:
  - override /dataset: text
  - override /model: lstm
  - override /objective: next_token
  - override /partition: natural

dataset:
  path: text/shakespeare.txt
  max_length: 64
num_byzantine: 30
per_round: 10
f: 2
rounds: 30
eval_every: 10
local: { lr: 2.0, steps: 10, batch_size: 8 }

experiment:
  cases:
    attack:
      - attack: none
      - { attack: sign_flip, attack.scale: 6 }

hydra:
  sweeper:
    params:
      aggregator: mean,median
