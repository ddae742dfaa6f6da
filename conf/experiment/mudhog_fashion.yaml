# @package _global_
# The MUD-HoG experiment on Fashion-MNIST, for a GPU. Gupta, Luo, Ngo and Das, ESORICS 2022.
# Cost: 700 TFLOP a run
# Verdict: not run
defaults:
  - mudhog_mnist
  - override /dataset: fashion_mnist
  - override /model: mudhog_fashion

dataset:
  resize: null
  mean: 0.5
  std: 0.5
local:
  momentum: 0.9
  weight_decay: 0.0001
scenario:
  unreliable:
    kernel: 5
    sigma: 30

experiment:
  cases:
    rule:
      - { aggregator: "mudhog,mudhog_released", aggregator.eps: 1.3 }
      - { aggregator: "mean,median,geometric_median,foolsgold,oracle" }
      - { aggregator: "krum,multi_krum", aggregator.neighbours: 19 }
  report:
    detection:
      published:
        cells:
          - { where: { aggregator: mudhog, scenario: mudhog_exp1, metric: detection_ratio.sign_flip }, value: 90.0 }
          - { where: { aggregator: mudhog, scenario: mudhog_exp1, metric: detection_ratio.noise }, value: 90.0 }
          - { where: { aggregator: mudhog, scenario: mudhog_exp1, metric: detection_ratio.label_flip }, value: 85.0 }
          - { where: { aggregator: mudhog, scenario: mudhog_exp1, metric: detection_ratio.unreliable }, value: 85.0 }
          - { where: { aggregator: mudhog, scenario: mudhog_exp2, metric: detection_ratio.sign_flip }, value: 90.0 }
          - { where: { aggregator: mudhog, scenario: mudhog_exp2, metric: detection_ratio.noise }, value: 90.0 }
          - { where: { aggregator: mudhog, scenario: mudhog_exp2, metric: detection_ratio.label_flip }, value: 85.0 }
          - { where: { aggregator: mudhog, scenario: mudhog_exp2, metric: detection_ratio.unreliable }, value: 85.0 }
          - { where: { aggregator: mudhog_released, scenario: mudhog_exp1, metric: detection_ratio.sign_flip }, value: 90.0 }
          - { where: { aggregator: mudhog_released, scenario: mudhog_exp1, metric: detection_ratio.noise }, value: 90.0 }
          - { where: { aggregator: mudhog_released, scenario: mudhog_exp1, metric: detection_ratio.label_flip }, value: 85.0 }
          - { where: { aggregator: mudhog_released, scenario: mudhog_exp1, metric: detection_ratio.unreliable }, value: 85.0 }
          - { where: { aggregator: mudhog_released, scenario: mudhog_exp2, metric: detection_ratio.sign_flip }, value: 90.0 }
          - { where: { aggregator: mudhog_released, scenario: mudhog_exp2, metric: detection_ratio.noise }, value: 90.0 }
          - { where: { aggregator: mudhog_released, scenario: mudhog_exp2, metric: detection_ratio.label_flip }, value: 85.0 }
          - { where: { aggregator: mudhog_released, scenario: mudhog_exp2, metric: detection_ratio.unreliable }, value: 85.0 }
