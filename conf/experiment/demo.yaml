# @package _global_
# Four rules against three attacks and none, on the bundled digits.
defaults:
  - override /partition: dirichlet

num_byzantine: 4

experiment:
  cases:
    attack:
      - attack: none
      - { attack: sign_flip, attack.scale: 6 }
      - attack: label_flip,alie

hydra:
  sweeper:
    params:
      aggregator: mean,median,multi_krum,trimmed_mean
      seed: 0,1
