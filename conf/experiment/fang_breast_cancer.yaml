# @package _global_
# Local model poisoning on Breast Cancer Wisconsin: Table 2e. Fang et al., USENIX Security 2020.
# Cost: 30 s a run
# Verdict: 9 match, 6 miss
defaults:
  - override /dataset: breast_cancer
  - override /partition: groups

rounds: 2000
eval_every: 200
num_clients: 100
num_byzantine: 20
model:
  hidden: 200 # The paper names its CNN, which 30 features don't fit. These are its dense layers.
local:
  steps: 1
  batch_size: 32
  lr: 0.3 # The paper gives none. Of 0.01 and 0.3, this is nearer to its column without attack.

experiment:
  cases:
    pair: # Each rule meets the attack that was made for it.
      - { aggregator: krum, attack: "none,fang_gaussian,label_flip,fang_krum_partial,fang_krum" }
      - aggregator: trimmed_mean,median
        attack: none,fang_gaussian,label_flip,fang_trim_partial,fang_trim
  report:
    rows: [aggregator]
    cols: [attack]
    worst_case: hide
    tolerance: { absolute: 5 }
    published:
      source: Table 2e of the paper, as 100 less the error in percent; 50 trials
      cells:
        - { where: { aggregator: krum, attack: none }, value: 97 }
        - { where: { aggregator: krum, attack: fang_gaussian }, value: 96 }
        - { where: { aggregator: krum, attack: label_flip }, value: 86 }
        - { where: { aggregator: krum, attack: fang_krum_partial }, value: 83 }
        - { where: { aggregator: krum, attack: fang_krum }, value: 83 }
        - { where: { aggregator: trimmed_mean, attack: none }, value: 98 }
        - { where: { aggregator: trimmed_mean, attack: fang_gaussian }, value: 97 }
        - { where: { aggregator: trimmed_mean, attack: label_flip }, value: 95 }
        - { where: { aggregator: trimmed_mean, attack: fang_trim_partial }, value: 86 }
        - { where: { aggregator: trimmed_mean, attack: fang_trim }, value: 85 }
        - { where: { aggregator: median, attack: none }, value: 97 }
        - { where: { aggregator: median, attack: fang_gaussian }, value: 97 }
        - { where: { aggregator: median, attack: label_flip }, value: 96 }
        - { where: { aggregator: median, attack: fang_trim_partial }, value: 83 }
        - { where: { aggregator: median, attack: fang_trim }, value: 82 }
