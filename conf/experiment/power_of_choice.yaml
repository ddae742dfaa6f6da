# @package _global_
# Selection by local loss, with the rate and weight decay of an independent reproduction. Cho, Wang
# and Joshi, "Towards Understanding Biased Client Selection in Federated Learning", AISTATS 2022.
# Cost: 45 s a run
# Verdict: 9 match, 3 miss
defaults:
  - override /dataset: fashion_mnist
  - override /partition: dirichlet
  - override /instructions: step_decay

rounds: 400
num_clients: 100
per_round: 3
dataset:
  mean: 0.1307
  std: 0.3081
partition:
  alpha: 0.3
  min_size: 10
  balance: true
model:
  hidden: [64, 30]
  dropout: 0.5
aggregator:
  weighting: uniform
local:
  steps: 30
  batch_size: 64
  lr: 0.0005
  weight_decay: 0.001
instructions:
  at: [151, 301] # halved after 150 and 300 rounds

hydra:
  sweeper:
    params:
      partition.alpha: 0.3,2
      seed: 0,1,2

experiment:
  cases:
    strategy:
      - { selection: data_size, selection.replace: true }
      - { selection: power_of_choice, selection.d: "6,9,15" }
      - { selection: power_of_choice_batch, selection.d: 15 }
      - { selection: power_of_choice_stale, selection.d: 50 }
  report:
    accuracy:
      rows: [selection, selection.d]
      cols: [partition.alpha]
      tolerance: { absolute: 3 }
      published:
        source: &source the logs of the reproduction in peng-ju/Power-of-Choice (8c857a2), one seed
        cells:
          - { where: { partition.alpha: 0.3, selection: data_size }, value: 69.16 }
          - { where: { partition.alpha: 0.3, selection: power_of_choice, selection.d: 6 }, value: 71.81 }
          - { where: { partition.alpha: 0.3, selection: power_of_choice, selection.d: 9 }, value: 69.15 }
          - { where: { partition.alpha: 0.3, selection: power_of_choice, selection.d: 15 }, value: 68.77 }
          - { where: { partition.alpha: 0.3, selection: power_of_choice_batch, selection.d: 15 }, value: 68.66 }
          - { where: { partition.alpha: 0.3, selection: power_of_choice_stale, selection.d: 50 }, value: 67.4 }
          - { where: { partition.alpha: 2, selection: data_size }, value: 68.51 }
          - { where: { partition.alpha: 2, selection: power_of_choice, selection.d: 6 }, value: 72.63 }
          - { where: { partition.alpha: 2, selection: power_of_choice, selection.d: 9 }, value: 72.9 }
          - { where: { partition.alpha: 2, selection: power_of_choice, selection.d: 15 }, value: 73.26 }
          - { where: { partition.alpha: 2, selection: power_of_choice_batch, selection.d: 15 }, value: 69.26 }
          - { where: { partition.alpha: 2, selection: power_of_choice_stale, selection.d: 50 }, value: 71.92 }
    rounds:
      rows: [selection, selection.d]
      cols: [partition.alpha]
      metric: rounds@accuracy=0.6
      tolerance: { absolute: 15 }
      published:
        source: *source
        cells:
          - { where: { partition.alpha: 0.3, selection: data_size }, value: 87 }
          - { where: { partition.alpha: 0.3, selection: power_of_choice, selection.d: 6 }, value: 49 }
          - { where: { partition.alpha: 0.3, selection: power_of_choice, selection.d: 9 }, value: 55 }
          - { where: { partition.alpha: 0.3, selection: power_of_choice, selection.d: 15 }, value: 68 }
          - { where: { partition.alpha: 0.3, selection: power_of_choice_batch, selection.d: 15 }, value: 94 }
          - { where: { partition.alpha: 0.3, selection: power_of_choice_stale, selection.d: 50 }, value: 72 }
          - { where: { partition.alpha: 2, selection: data_size }, value: 92 }
          - { where: { partition.alpha: 2, selection: power_of_choice, selection.d: 6 }, value: 52 }
          - { where: { partition.alpha: 2, selection: power_of_choice, selection.d: 9 }, value: 56 }
          - { where: { partition.alpha: 2, selection: power_of_choice, selection.d: 15 }, value: 50 }
          - { where: { partition.alpha: 2, selection: power_of_choice_batch, selection.d: 15 }, value: 95 }
          - { where: { partition.alpha: 2, selection: power_of_choice_stale, selection.d: 50 }, value: 93 }
