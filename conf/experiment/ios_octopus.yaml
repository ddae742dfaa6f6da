# @package _global_
# Three rules on the octopus, whose weights are unequal. Wu, Chen and Ling,
# "Byzantine-Resilient Decentralized Stochastic Optimization with Robust Aggregation Rules", arXiv:2206.04568.
# Cost: 7 min a run
# Verdict: 18 match, 0 miss
defaults:
  - override /dataset: mnist
  - override /partition: by_class
  - override /model: logreg
  - override /instructions: inverse_sqrt
  - override /topology: octopus

rounds: 150000 # The stored curves are this long.
eval_every: 500
num_clients: 12
dataset:
  mean: 0.5
  std: 0.5
partition:
  without: [6, 7] # Each honest node holds one class.
topology:
  attackers: [6, 7]
  true_f: true
  initial_spread: 6.0
  floor: false # With one class a node it is chance.
local:
  steps: 1
  batch_size: 32
  lr: 0.9
  weight_decay: 0.01

experiment:
  cases:
    rule:
      - { aggregator: "local_faba,ios" }
      - { aggregator: clipped_gossip, aggregator.tau: 0.3 }
    attack: # The paper's no attack, Gaussian, sign flip, isolation, sample duplication and ALIE.
      - { attack: none, topology.attackers: null, topology.absent: [6, 7] }
      - { attack: gaussian, attack.std: 30 }
      - { attack: ipm, attack.epsilon: 1, attack.reference: origin }
      - { attack: dissensus, attack.epsilon: 1 }
      - { attack: "duplicate,local_alie" }
  report:
    rows: [aggregator]
    cols: [attack]
    metric: accuracy@last10
    tolerance: { absolute: 2 }
    published:
      source: the authors' tables in Zhaoxian-Wu/IOS (e687969), one seed
      cells:
        - { where: { aggregator: clipped_gossip, attack: none }, value: 90.19 }
        - { where: { aggregator: clipped_gossip, attack: gaussian }, value: 90.16 }
        - { where: { aggregator: clipped_gossip, attack: ipm }, value: 32.24 }
        - { where: { aggregator: clipped_gossip, attack: dissensus }, value: 67.80 }
        - { where: { aggregator: clipped_gossip, attack: duplicate }, value: 90.24 }
        - { where: { aggregator: clipped_gossip, attack: local_alie }, value: 90.10 }
        - { where: { aggregator: local_faba, attack: none }, value: 89.26 }
        - { where: { aggregator: local_faba, attack: gaussian }, value: 89.26 }
        - { where: { aggregator: local_faba, attack: ipm }, value: 89.26 }
        - { where: { aggregator: local_faba, attack: dissensus }, value: 89.24 }
        - { where: { aggregator: local_faba, attack: duplicate }, value: 89.09 }
        - { where: { aggregator: local_faba, attack: local_alie }, value: 88.87 }
        - { where: { aggregator: ios, attack: none }, value: 90.19 }
        - { where: { aggregator: ios, attack: gaussian }, value: 90.21 }
        - { where: { aggregator: ios, attack: ipm }, value: 90.21 }
        - { where: { aggregator: ios, attack: dissensus }, value: 90.20 }
        - { where: { aggregator: ios, attack: duplicate }, value: 89.82 }
        - { where: { aggregator: ios, attack: local_alie }, value: 89.49 }
