# @package _global_
# Local model poisoning of a CNN on Fashion-MNIST: Table 2c. Fang et al., USENIX Security 2020.
# Cost: 180 TFLOP a run
# Verdict: not run
defaults:
  - fang_mnist
  - override /dataset: fashion_mnist

local:
  batch_size: 64

experiment:
  report:
    published:
      source: Table 2c of the paper, as 100 less the error in percent; 50 trials
      cells:
        - { where: { aggregator: krum, attack: none }, value: 84 }
        - { where: { aggregator: krum, attack: fang_gaussian }, value: 84 }
        - { where: { aggregator: krum, attack: label_flip }, value: 84 }
        - { where: { aggregator: krum, attack: fang_krum_partial }, value: 10 }
        - { where: { aggregator: krum, attack: fang_krum }, value: 9 }
        - { where: { aggregator: trimmed_mean, attack: none }, value: 90 }
        - { where: { aggregator: trimmed_mean, attack: fang_gaussian }, value: 90 }
        - { where: { aggregator: trimmed_mean, attack: label_flip }, value: 88 }
        - { where: { aggregator: trimmed_mean, attack: fang_trim_partial }, value: 74 }
        - { where: { aggregator: trimmed_mean, attack: fang_trim }, value: 72 }
        - { where: { aggregator: median, attack: none }, value: 91 }
        - { where: { aggregator: median, attack: fang_gaussian }, value: 88 }
        - { where: { aggregator: median, attack: label_flip }, value: 88 }
        - { where: { aggregator: median, attack: fang_trim_partial }, value: 79 }
        - { where: { aggregator: median, attack: fang_trim }, value: 71 }
