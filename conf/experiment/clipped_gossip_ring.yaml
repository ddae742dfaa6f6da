# @package _global_
# A ring of five nodes with two attacking leaves each, and an MLP in place of the paper's CNN. He,
# Karimireddy and Jaggi, "Byzantine-Robust Decentralized Learning via ClippedGossip", arXiv:2202.01545.
# Cost: 15 s a run
defaults:
  - override /dataset: mnist
  - override /topology: edge_list

rounds: 870
eval_every: 145
num_clients: 15
f: 2
model:
  hidden: 32
topology:
  edges: [[0, 1], [1, 2], [2, 3], [3, 4], [4, 0],
    [0, 5], [1, 6], [2, 7], [3, 8], [4, 9], [0, 10], [1, 11], [2, 12], [3, 13], [4, 14]]
  weights: 0.1111111111 # Metropolis's 1/5, made lazy as the authors do
  attackers: [5, 6, 7, 8, 9, 10, 11, 12, 13, 14]
  floor: false
local:
  steps: 1
  batch_size: 32
  lr: 0.01
  momentum: 0.9
  keep_state: true

experiment:
  cases:
    rule:
      - { aggregator: clipped_gossip, aggregator.tau: 0.1 }
      - { aggregator: "trimmed_mean,ubar" }
      - aggregator: geometric_median
        aggregator.start: zero
        aggregator.iterations: 8
        aggregator.tolerance: 0
        aggregator.smoothing: 0.1
    attack:
      - { attack: ipm, attack.epsilon: 0.1, attack.reference: origin }
      - { attack: alie, attack.z: -10 }
      - { attack: dissensus, attack.epsilon: 1.5 }
  report:
    rows: [aggregator]
    cols: [attack]
    metric: averaged_model_accuracy # as published
    tolerance: { absolute: 5 }
    published:
      source: the authors' result files in epfml/byzantine-robust-decentralized-optimizer (5387d60), one seed
      cells:
        - { where: { aggregator: clipped_gossip, attack: ipm }, value: 91.1 }
        - { where: { aggregator: clipped_gossip, attack: alie }, value: 94.1 }
        - { where: { aggregator: clipped_gossip, attack: dissensus }, value: 89.4 }
        - { where: { aggregator: trimmed_mean, attack: ipm }, value: 84.8 }
        - { where: { aggregator: trimmed_mean, attack: alie }, value: 11.3 }
        - { where: { aggregator: trimmed_mean, attack: dissensus }, value: 90.3 }
        - { where: { aggregator: geometric_median, attack: ipm }, value: 11.3 }
        - { where: { aggregator: geometric_median, attack: alie }, value: 9.8 }
        - { where: { aggregator: geometric_median, attack: dissensus }, value: 89.3 }
        - { where: { aggregator: ubar, attack: ipm }, value: 95.2 }
        - { where: { aggregator: ubar, attack: alie }, value: 95.2 }
        - { where: { aggregator: ubar, attack: dissensus }, value: 95.2 }
