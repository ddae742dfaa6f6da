# @package _global_
# Reduced: fltrust_mnist with a small MLP and a tenth of the rounds. Cao, Fang, Liu and Gong, NDSS 2021.
# Cost: 6 s a run
# Verdict: 15 match, 4 miss
defaults:
  - fltrust_mnist
  - override /model: mlp

rounds: 200
eval_every: 20
dataset:
  mean: 0.1307
  std: 0.3081
model:
  hidden: 64
local:
  lr: 0.3 # Of 0.1 and 0.3, this brings the mean and Krum nearer to the paper without attack.

experiment:
  report:
    accuracy:
      published:
        source: &source >-
          Table III of the paper, second-hand, whose CNN and 2,000 rounds are reduced here
          to an MLP and 200
    backdoor:
      published:
        source: *source
