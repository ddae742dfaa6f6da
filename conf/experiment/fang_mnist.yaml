# @package _global_
# Local model poisoning of a CNN on MNIST: Table 2b. Fang et al., USENIX Security 2020.
# Cost: 90 TFLOP a run
# Verdict: not run
defaults:
  - fang_logistic
  - override /model: fang_cnn

rounds: 2000
eval_every: 200
local:
  lr: 0.01 # The paper gives none. This is the rate in its group's code, xyq7/PoisonedFL.

experiment:
  cases:
    pair: # Each rule meets the attack that was made for it.
      - { aggregator: krum, attack: "none,fang_gaussian,label_flip,fang_krum_partial,fang_krum" }
      - aggregator: trimmed_mean,median
        attack: none,fang_gaussian,label_flip,fang_trim_partial,fang_trim
  report:
    published:
      source: Table 2b of the paper, as 100 less the error in percent; 50 trials
      cells:
        - { where: { aggregator: krum, attack: none }, value: 89 }
        - { where: { aggregator: krum, attack: fang_gaussian }, value: 90 }
        - { where: { aggregator: krum, attack: label_flip }, value: 90 }
        - { where: { aggregator: krum, attack: fang_krum_partial }, value: 25 }
        - { where: { aggregator: krum, attack: fang_krum }, value: 23 }
        - { where: { aggregator: trimmed_mean, attack: none }, value: 94 }
        - { where: { aggregator: trimmed_mean, attack: fang_gaussian }, value: 93 }
        - { where: { aggregator: trimmed_mean, attack: label_flip }, value: 93 }
        - { where: { aggregator: trimmed_mean, attack: fang_trim_partial }, value: 86 }
        - { where: { aggregator: trimmed_mean, attack: fang_trim }, value: 77 }
        - { where: { aggregator: median, attack: none }, value: 94 }
        - { where: { aggregator: median, attack: fang_gaussian }, value: 94 }
        - { where: { aggregator: median, attack: label_flip }, value: 84 }
        - { where: { aggregator: median, attack: fang_trim_partial }, value: 72 }
        - { where: { aggregator: median, attack: fang_trim }, value: 68 }
