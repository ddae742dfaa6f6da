# @package _global_
# Attackers that wait until they hold the majority of a cohort, when 1% of the clients are sampled.
# Cost: 10 s a run
defaults:
  - override /dataset: mnist
  - override /model: logreg

rounds: 600
eval_every: 5
num_clients: 500
per_round: 5
num_byzantine: 100
local:
  steps: 1

hydra:
  sweeper:
    params:
      attack: none,shift_back
      seed: 0,1,2

experiment:
  cases:
    rule:
      - { aggregator: "median,clipped_differences,cached_momenta" }
  report:
    rows: [aggregator]
    cols: [attack]
    metric: accuracy@last20
