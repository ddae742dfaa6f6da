# @package _global_
# Variance reduction on logistic regression, where all clients hold all of a9a.
# Cost: 15 s a run
defaults:
  - override /dataset: libsvm
  - override /partition: identical
  - override /model: linear
  - override /aggregator: median
  - override /pre: bucketing

rounds: 2500
eval_every: 50
num_byzantine: 4
precision: float64
dataset:
  path: libsvm/a9a
  test_path: libsvm/a9a
  unit_rows: true
local:
  steps: 1
  lr: 0.5
  weight_decay: 0.01
log:
  train: true

hydra:
  sweeper:
    params:
      attack: none,alie
      seed: 0,1,2

experiment:
  cases:
    method:
      - { name: SGD, algorithm: plain }
      - name: SGD with momentum
        algorithm: plain
        local.momentum: 0.9
        local.damped: true
        local.keep_state: true
      - { name: MARINA, algorithm: marina, algorithm.probability: 0.01 }
      - { name: DASHA-PAGE with Rand-10%, algorithm: dasha_page, algorithm.probability: 0.01, compression: rand_k }
  report:
    rows: [case.method]
    cols: [attack]
    metric: optimality_gap
    log: y
