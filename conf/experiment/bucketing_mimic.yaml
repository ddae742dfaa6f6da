# @package _global_
# Five rules under the mimic attack, with and without bucketing. Karimireddy, He and Jaggi,
# "Byzantine-Robust Learning on Heterogeneous Datasets via Bucketing", ICLR 2022.
# Cost: 6 min a run
# Verdict: 10 match, 0 miss
defaults:
  - /attack@scenario.mimic: mimic
  - override /dataset: mnist
  - override /partition: sorted
  - override /model: bucketing_cnn
  - override /scenario: custom

rounds: 600
eval_every: 30
num_clients: 25
partition:
  holders: 20 # the honest clients hold the data
scenario:
  mimic:
    ids: [20, 21, 22, 23, 24]
local:
  steps: 1
  batch_size: 32
  lr: 1.0 # so that deltas are in gradient units, as the thresholds below are
server:
  lr: 0.01

hydra:
  sweeper:
    params:
      partition: sorted,iid
      pre: none,bucketing
      seed: 0,1,2

experiment:
  cases:
    rule:
      - { aggregator: mean, aggregator.weighting: uniform }
      - { aggregator: krum, aggregator.power: 4 }
      - { aggregator: median }
      - aggregator: geometric_median
        aggregator.start: zero
        aggregator.iterations: 8
        aggregator.tolerance: 0
        aggregator.smoothing: 0.1
      - { aggregator: centered_clipping, aggregator.tau: 10, aggregator.iterations: 3 }
  report:
    rows: [aggregator]
    cols: [partition, pre]
    metric: accuracy@last5
    worst_case: hide
    tolerance: { absolute: 2, deviations: 2 }
    published:
      source: the authors' result files in epfml/byzantine-robust-noniid-optimizer (0e27349), three seeds
      cells:
        - { where: { partition: sorted, pre: none, aggregator: mean }, value: 92.73, deviation: 0.32 }
        - { where: { partition: sorted, pre: none, aggregator: krum }, value: 37.33, deviation: 6.78 }
        - { where: { partition: sorted, pre: none, aggregator: median }, value: 64.27, deviation: 3.70 }
        - { where: { partition: sorted, pre: none, aggregator: geometric_median }, value: 78.93, deviation: 9.27 }
        - { where: { partition: sorted, pre: none, aggregator: centered_clipping }, value: 91.53, deviation: 0.06 }
        - { where: { partition: sorted, pre: bucketing, aggregator: mean }, value: 92.67, deviation: 0.27 }
        - { where: { partition: sorted, pre: bucketing, aggregator: krum }, value: 53.15, deviation: 3.96 }
        - { where: { partition: sorted, pre: bucketing, aggregator: median }, value: 78.60, deviation: 3.15 }
        - { where: { partition: sorted, pre: bucketing, aggregator: geometric_median }, value: 91.17, deviation: 0.51 }
        - { where: { partition: sorted, pre: bucketing, aggregator: centered_clipping }, value: 92.56, deviation: 0.21 }
        - { where: { partition: iid, pre: none, aggregator: mean }, value: 93.20, deviation: 0.21 }
        - { where: { partition: iid, pre: none, aggregator: krum }, value: 90.36, deviation: 0.25 }
        - { where: { partition: iid, pre: none, aggregator: median }, value: 90.80, deviation: 0.12 }
        - { where: { partition: iid, pre: none, aggregator: geometric_median }, value: 92.92, deviation: 0.25 }
        - { where: { partition: iid, pre: none, aggregator: centered_clipping }, value: 93.16, deviation: 0.22 }
        - { where: { partition: iid, pre: bucketing, aggregator: mean }, value: 93.17, deviation: 0.23 }
        - { where: { partition: iid, pre: bucketing, aggregator: krum }, value: 91.64, deviation: 0.30 }
        - { where: { partition: iid, pre: bucketing, aggregator: median }, value: 91.91, deviation: 0.24 }
        - { where: { partition: iid, pre: bucketing, aggregator: geometric_median }, value: 93.00, deviation: 0.23 }
        - { where: { partition: iid, pre: bucketing, aggregator: centered_clipping }, value: 93.17, deviation: 0.23 }
