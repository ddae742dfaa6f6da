# @package _global_
# history_guard beside its baselines: see docs/history-guard.md. Seeds 0 to 2 were used for tuning.
defaults:
  - override /dataset: mnist
  - override /partition: dirichlet

rounds: 30
eval_every: 10
num_clients: 40
model:
  hidden: 32
local:
  steps: 5
  batch_size: 32
  lr: 0.1

hydra:
  sweeper:
    params:
      dataset: mnist,fashion_mnist
      partition.alpha: 0.9,0.5
      seed: 100,101,102

experiment:
  cases:
    rule:
      - { aggregator: "history_guard,mudhog,foolsgold" }
      # Its default warm-up and window would take two thirds of the run.
      - { aggregator: fldetector_no_restart, aggregator.window: 2, aggregator.warmup: 1 }
      - { aggregator: trimmed_mean, pre: nnm }
    threat:
      - { scenario: none }
      - &levels { scenario: mudhog_exp2, scenario.level: "1,3,6" }
      - { <<: *levels, scenario.start: 11 }
      - { <<: *levels, scenario.on_rounds: 6, scenario.off_rounds: 6 }
      - scenario: none
        attack: alie,ipm,min_max,mimic,adaptive_alie,adaptive_ipm
        num_byzantine: 8
  baselines:
    - { aggregator: mean, scenario: none, attack: none, num_byzantine: 0 }
    - aggregator: oracle
      scenario: mudhog_exp2
      scenario.start: 1
      scenario.on_rounds: null
      scenario.off_rounds: null
    # One flipped class is harder to see than three. To save time, only two rules face it.
    - { aggregator: "history_guard,mudhog", scenario: mudhog_exp1, scenario.level: "1,3,6" }
  report:
    levels:
      rows: [dataset, partition.alpha, aggregator, pre]
      cols: [scenario.start, scenario.on_rounds, scenario.off_rounds, scenario.level]
      where: { scenario: mudhog_exp2 }
    attacks:
      rows: [dataset, partition.alpha, aggregator, pre]
      cols: [attack]
      where: { scenario: none }
