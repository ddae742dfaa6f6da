# @package _global_
# Personal models against the global one and local training, as more clients flip their labels.
# Cost: 10 s a run
defaults:
  - override /dataset: fashion_mnist
  - override /partition: dirichlet
  - override /attack: label_flip

rounds: 300
eval_every: 300
num_clients: 200
per_round: 20
partition:
  alpha: 1.0
  min_size: 20
local:
  steps: 5
  batch_size: 16
log:
  client_tests: true

hydra:
  sweeper:
    params:
      num_byzantine: 0,40,80,120
      seed: 0,1,2

experiment:
  cases:
    method:
      - { name: Global, algorithm: plain }
      - { name: Global with the median, algorithm: plain, aggregator: median, f: 0 }
      - { name: Ditto, algorithm: ditto, algorithm.strength: 0.1, algorithm.floor: false }
      - { name: Local, algorithm: ditto, algorithm.strength: 0, algorithm.floor: false }
  report:
    rows: [case.method]
    cols: [num_byzantine]
    metric: personal_accuracy
