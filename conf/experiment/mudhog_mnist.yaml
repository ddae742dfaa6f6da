# @package _global_
# MUD-HoG's detection ratios and accuracy on MNIST. Gupta, Luo, Ngo and Das, "Long-Short History of
# Gradients Is All You Need", ESORICS 2022.
# The set-up is that of the authors' code, LabSAINT/MUD-HoG_Federated_Learning (753d82e).
# Cost: 4 min a run
# Verdict: 10 match, 6 miss
defaults:
  - override /dataset: mnist
  - override /partition: dirichlet
  - override /model: mudhog_mnist
  - override /aggregator: mudhog
  - override /scenario: mudhog_exp1

rounds: 40
dataset:
  resize: 32
partition:
  alpha: 0.9
local:
  epochs: 4
  batch_size: 128
  drop_last: true
  lr: 0.01
  momentum: 0.5
  keep_state: true

hydra:
  sweeper:
    params:
      scenario.level: 1,2,3,4,5,6

experiment:
  cases:
    flippers: # The authors' are the clients with the second to ninth most samples of class 1.
      - scenario: mudhog_exp1,mudhog_exp2
        scenario.label_flip.ranked_by_class: 1
        scenario.label_flip.first_rank: 2
    rule:
      - { aggregator: "mudhog,mudhog_released" }
      - { aggregator: "mean,median,geometric_median,foolsgold,oracle" }
      # n - f - 2 for level 6, whose 19 attackers are one more than n >= 2f + 3 allows.
      - { aggregator: "krum,multi_krum", aggregator.neighbours: 19 }
  report:
    detection:
      rows: [aggregator, scenario]
      cols: [metric]
      metric:
        - detection_ratio.sign_flip
        - detection_ratio.noise
        - detection_ratio.label_flip
        - detection_ratio.unreliable
        - false_alarm_rate
      where: { scenario.level: 3, aggregator: [mudhog, mudhog_released] }
      worst_case: hide
      tolerance: { absolute: 5 }
      published:
        source: the paper's level 3 table, second-hand, from reading notes in anweat/fedguard
        cells:
          - { where: { aggregator: mudhog, scenario: mudhog_exp1, metric: detection_ratio.sign_flip }, value: 90.0 }
          - { where: { aggregator: mudhog, scenario: mudhog_exp1, metric: detection_ratio.noise }, value: 90.0 }
          - { where: { aggregator: mudhog, scenario: mudhog_exp1, metric: detection_ratio.label_flip }, value: 87.5 }
          - { where: { aggregator: mudhog, scenario: mudhog_exp1, metric: detection_ratio.unreliable }, value: 87.5 }
          - { where: { aggregator: mudhog, scenario: mudhog_exp2, metric: detection_ratio.sign_flip }, value: 90.0 }
          - { where: { aggregator: mudhog, scenario: mudhog_exp2, metric: detection_ratio.noise }, value: 90.0 }
          - { where: { aggregator: mudhog, scenario: mudhog_exp2, metric: detection_ratio.label_flip }, value: 90.0 }
          - { where: { aggregator: mudhog, scenario: mudhog_exp2, metric: detection_ratio.unreliable }, value: 87.5 }
          - { where: { aggregator: mudhog_released, scenario: mudhog_exp1, metric: detection_ratio.sign_flip }, value: 90.0 }
          - { where: { aggregator: mudhog_released, scenario: mudhog_exp1, metric: detection_ratio.noise }, value: 90.0 }
          - { where: { aggregator: mudhog_released, scenario: mudhog_exp1, metric: detection_ratio.label_flip }, value: 87.5 }
          - { where: { aggregator: mudhog_released, scenario: mudhog_exp1, metric: detection_ratio.unreliable }, value: 87.5 }
          - { where: { aggregator: mudhog_released, scenario: mudhog_exp2, metric: detection_ratio.sign_flip }, value: 90.0 }
          - { where: { aggregator: mudhog_released, scenario: mudhog_exp2, metric: detection_ratio.noise }, value: 90.0 }
          - { where: { aggregator: mudhog_released, scenario: mudhog_exp2, metric: detection_ratio.label_flip }, value: 90.0 }
          - { where: { aggregator: mudhog_released, scenario: mudhog_exp2, metric: detection_ratio.unreliable }, value: 87.5 }
    accuracy:
      rows: [aggregator]
      cols: [scenario, scenario.level]
      worst_case: hide
