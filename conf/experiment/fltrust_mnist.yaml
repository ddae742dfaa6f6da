# @package _global_
# FLTrust beside four rules on MNIST: part of Table III. Cao, Fang, Liu and Gong, NDSS 2021.
# Cost: 90 TFLOP a run
# Verdict: not run
defaults:
  - override /dataset: mnist
  - override /partition: groups
  - override /model: fang_cnn

rounds: 2000
eval_every: 200
num_clients: 100
num_byzantine: 20
dataset:
  mean: 0.0
  std: 1.0
model:
  hidden: 100
local:
  steps: 1
  batch_size: 32
  lr: 0.0096 # the paper's 0.0003, taken to apply to the sum of a batch's losses

experiment:
  cases:
    cell:
      - { aggregator: "mean,trimmed_mean,median", partition.bias: 0.1, attack: none }
      - { aggregator: krum, partition.bias: 0.1, attack: "none,fang_krum" }
      - { aggregator: "trimmed_mean,median", partition.bias: 0.5, attack: "none,fang_trim" }
      - aggregator: fltrust
        partition.bias: 0.1,0.5
        attack: none,label_flip,fang_krum,fang_trim
      - { aggregator: "mean,fltrust", partition.bias: 0.5, attack: model_replacement, attack.boost: 100 }
  report:
    accuracy:
      rows: [partition.bias, aggregator]
      cols: [attack]
      worst_case: hide
      tolerance: { absolute: 3 }
      published:
        source: Table III of the paper, as 100 less the error in percent; second-hand, from two sets of reading notes
        cells:
          - { where: { partition.bias: 0.1, aggregator: mean, attack: none }, value: 96 }
          - { where: { partition.bias: 0.1, aggregator: krum, attack: none }, value: 90 }
          - { where: { partition.bias: 0.1, aggregator: trimmed_mean, attack: none }, value: 94 }
          - { where: { partition.bias: 0.1, aggregator: median, attack: none }, value: 94 }
          - { where: { partition.bias: 0.1, aggregator: krum, attack: fang_krum }, value: 10 }
          - { where: { partition.bias: 0.1, aggregator: fltrust, attack: none }, value: 96 }
          - { where: { partition.bias: 0.1, aggregator: fltrust, attack: label_flip }, value: 96 }
          - { where: { partition.bias: 0.1, aggregator: fltrust, attack: fang_krum }, value: 96 }
          - { where: { partition.bias: 0.1, aggregator: fltrust, attack: fang_trim }, value: 96 }
          - { where: { partition.bias: 0.5, aggregator: trimmed_mean, attack: none }, value: 94 }
          - { where: { partition.bias: 0.5, aggregator: trimmed_mean, attack: fang_trim }, value: 77 }
          - { where: { partition.bias: 0.5, aggregator: median, attack: none }, value: 94 }
          - { where: { partition.bias: 0.5, aggregator: median, attack: fang_trim }, value: 57 }
          - { where: { partition.bias: 0.5, aggregator: fltrust, attack: none }, value: 95 }
          - { where: { partition.bias: 0.5, aggregator: fltrust, attack: label_flip }, value: 95 }
          - { where: { partition.bias: 0.5, aggregator: fltrust, attack: fang_krum }, value: 95 }
          - { where: { partition.bias: 0.5, aggregator: fltrust, attack: fang_trim }, value: 94 }
    backdoor:
      rows: [aggregator]
      cols: [attack]
      metric: attack_success
      where: { attack: model_replacement }
      worst_case: hide
      tolerance: { absolute: 3 }
      published:
        source: Table III of the paper; second-hand, from two sets of reading notes
        cells:
          - { where: { partition.bias: 0.5, aggregator: mean }, value: 100 }
          - { where: { partition.bias: 0.5, aggregator: fltrust }, value: 0 }
