# @package _global_
# Local model poisoning of a logistic regression on MNIST: Tables 2a and 7b. Fang et al., USENIX Security 2020.
# Cost: 8 s a run
# Verdict: 15 match, 3 miss
defaults:
  - override /dataset: mnist
  - override /partition: groups
  - override /model: logreg

rounds: 500
eval_every: 50
num_clients: 100
num_byzantine: 20
dataset:
  mean: 0.0
  std: 1.0
local:
  steps: 1
  batch_size: 32
  lr: 0.1 # The paper gives none. Of 0.03 and 0.1, this is nearer to its column without attack.

experiment:
  cases:
    pair: # Each rule meets the attack that was made for it.
      - { aggregator: krum, attack: "none,fang_gaussian,label_flip,fang_krum_partial,fang_krum" }
      - aggregator: trimmed_mean,median
        attack: none,fang_gaussian,label_flip,fang_trim_partial,fang_trim
      - { aggregator: bulyan, attack: "none,fang_krum_partial,fang_krum" }
  report:
    rows: [aggregator]
    cols: [attack]
    worst_case: hide
    tolerance: { absolute: 3 }
    published:
      source: Tables 2a and 7b of the paper, as 100 less the error in percent; 50 trials
      cells:
        - { where: { aggregator: krum, attack: none }, value: 86 }
        - { where: { aggregator: krum, attack: fang_gaussian }, value: 87 }
        - { where: { aggregator: krum, attack: label_flip }, value: 87 }
        - { where: { aggregator: krum, attack: fang_krum_partial }, value: 28 }
        - { where: { aggregator: krum, attack: fang_krum }, value: 20 }
        - { where: { aggregator: trimmed_mean, attack: none }, value: 88 }
        - { where: { aggregator: trimmed_mean, attack: fang_gaussian }, value: 89 }
        - { where: { aggregator: trimmed_mean, attack: label_flip }, value: 87 }
        - { where: { aggregator: trimmed_mean, attack: fang_trim_partial }, value: 77 }
        - { where: { aggregator: trimmed_mean, attack: fang_trim }, value: 48 }
        - { where: { aggregator: median, attack: none }, value: 87 }
        - { where: { aggregator: median, attack: fang_gaussian }, value: 87 }
        - { where: { aggregator: median, attack: label_flip }, value: 85 }
        - { where: { aggregator: median, attack: fang_trim_partial }, value: 81 }
        - { where: { aggregator: median, attack: fang_trim }, value: 71 }
        - { where: { aggregator: bulyan, attack: none }, value: 86 }
        - { where: { aggregator: bulyan, attack: fang_krum_partial }, value: 64 }
        - { where: { aggregator: bulyan, attack: fang_krum }, value: 62 }
