# @package _global_
# Ten rules on two castles, with one class at each node. Wu, Chen and Ling,
# "Byzantine-Resilient Decentralized Stochastic Optimization with Robust Aggregation Rules", arXiv:2206.04568.
# Cost: 3 to 6 min a run
# Verdict: 47 match, 13 miss
defaults:
  - override /dataset: mnist
  - override /partition: by_class
  - override /model: logreg
  - override /instructions: inverse_sqrt
  - override /topology: two_castles

rounds: 50000
eval_every: 500
num_clients: 12
dataset:
  mean: 0.5
  std: 0.5
partition:
  without: [7, 9] # Each honest node holds one class.
topology:
  attackers: [7, 9]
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
      - { aggregator: "mean,median,geometric_median,krum,bridge,local_faba,ios" }
      - { aggregator: rsa, aggregator.penalty: 0.5 }
      - { aggregator: mean, pre: clip, pre.clip.bound: 0.3 } # the paper's centered clipping
      - { aggregator: clipped_gossip, aggregator.tau: 0.3 }
    attack: # The paper's no attack, Gaussian, sign flip, isolation, sample duplication and ALIE.
      - { attack: none, topology.attackers: null, topology.absent: [7, 9] }
      - { attack: gaussian, attack.std: 30 }
      - { attack: ipm, attack.epsilon: 1, attack.reference: origin }
      - { attack: dissensus, attack.epsilon: 1 }
      - { attack: "duplicate,local_alie" }
  report:
    rows: [aggregator, pre]
    cols: [attack]
    metric: accuracy@last10
    tolerance: { absolute: 2 }
    published:
      source: the authors' tables in Zhaoxian-Wu/IOS (e687969), one seed
      cells:
        - { where: { aggregator: mean, pre: none, attack: none }, value: 91.73 }
        - { where: { aggregator: mean, pre: none, attack: gaussian }, value: 15.79 }
        - { where: { aggregator: mean, pre: none, attack: ipm }, value: 48.99 }
        - { where: { aggregator: mean, pre: none, attack: dissensus }, value: 10.00 }
        - { where: { aggregator: mean, pre: none, attack: duplicate }, value: 91.66 }
        - { where: { aggregator: mean, pre: none, attack: local_alie }, value: 91.11 }
        - { where: { aggregator: median, attack: none }, value: 77.60 }
        - { where: { aggregator: median, attack: gaussian }, value: 80.23 }
        - { where: { aggregator: median, attack: ipm }, value: 74.55 }
        - { where: { aggregator: median, attack: dissensus }, value: 33.39 }
        - { where: { aggregator: median, attack: duplicate }, value: 81.03 }
        - { where: { aggregator: median, attack: local_alie }, value: 82.03 }
        - { where: { aggregator: geometric_median, attack: none }, value: 89.29 }
        - { where: { aggregator: geometric_median, attack: gaussian }, value: 89.66 }
        - { where: { aggregator: geometric_median, attack: ipm }, value: 8.36 }
        - { where: { aggregator: geometric_median, attack: dissensus }, value: 10.00 }
        - { where: { aggregator: geometric_median, attack: duplicate }, value: 89.90 }
        - { where: { aggregator: geometric_median, attack: local_alie }, value: 88.63 }
        - { where: { aggregator: krum, attack: none }, value: 17.45 }
        - { where: { aggregator: krum, attack: gaussian }, value: 19.74 }
        - { where: { aggregator: krum, attack: ipm }, value: 10.10 }
        - { where: { aggregator: krum, attack: dissensus }, value: 19.74 }
        - { where: { aggregator: krum, attack: duplicate }, value: 29.17 }
        - { where: { aggregator: krum, attack: local_alie }, value: 82.62 }
        - { where: { aggregator: bridge, attack: none }, value: 91.72 }
        - { where: { aggregator: bridge, attack: gaussian }, value: 90.08 }
        - { where: { aggregator: bridge, attack: ipm }, value: 72.02 }
        - { where: { aggregator: bridge, attack: dissensus }, value: 58.53 }
        - { where: { aggregator: bridge, attack: duplicate }, value: 87.21 }
        - { where: { aggregator: bridge, attack: local_alie }, value: 77.85 }
        - { where: { aggregator: rsa, attack: none }, value: 81.55 }
        - { where: { aggregator: rsa, attack: gaussian }, value: 89.24 }
        - { where: { aggregator: rsa, attack: ipm }, value: 11.35 }
        - { where: { aggregator: rsa, attack: dissensus }, value: 78.87 }
        - { where: { aggregator: rsa, attack: duplicate }, value: 86.06 }
        - { where: { aggregator: rsa, attack: local_alie }, value: 61.37 }
        - { where: { aggregator: mean, pre: clip, attack: none }, value: 91.67 }
        - { where: { aggregator: mean, pre: clip, attack: gaussian }, value: 91.60 }
        - { where: { aggregator: mean, pre: clip, attack: ipm }, value: 48.99 }
        - { where: { aggregator: mean, pre: clip, attack: dissensus }, value: 86.48 }
        - { where: { aggregator: mean, pre: clip, attack: duplicate }, value: 91.64 }
        - { where: { aggregator: mean, pre: clip, attack: local_alie }, value: 91.16 }
        - { where: { aggregator: clipped_gossip, attack: none }, value: 91.73 }
        - { where: { aggregator: clipped_gossip, attack: gaussian }, value: 91.55 }
        - { where: { aggregator: clipped_gossip, attack: ipm }, value: 48.99 }
        - { where: { aggregator: clipped_gossip, attack: dissensus }, value: 86.12 }
        - { where: { aggregator: clipped_gossip, attack: duplicate }, value: 91.65 }
        - { where: { aggregator: clipped_gossip, attack: local_alie }, value: 91.11 }
        - { where: { aggregator: local_faba, attack: none }, value: 91.72 }
        - { where: { aggregator: local_faba, attack: gaussian }, value: 91.68 }
        - { where: { aggregator: local_faba, attack: ipm }, value: 91.66 }
        - { where: { aggregator: local_faba, attack: dissensus }, value: 91.64 }
        - { where: { aggregator: local_faba, attack: duplicate }, value: 88.90 }
        - { where: { aggregator: local_faba, attack: local_alie }, value: 82.86 }
        - { where: { aggregator: ios, attack: none }, value: 91.73 }
        - { where: { aggregator: ios, attack: gaussian }, value: 91.68 }
        - { where: { aggregator: ios, attack: ipm }, value: 91.66 }
        - { where: { aggregator: ios, attack: dissensus }, value: 91.64 }
        - { where: { aggregator: ios, attack: duplicate }, value: 88.84 }
        - { where: { aggregator: ios, attack: local_alie }, value: 82.78 }
