# @package _global_
# Variance reduction under the geometric median, Table I. Wu, Ling, Chen and Giannakis, "Federated
# Variance-Reduced Stochastic Gradient Descent with Robustness to Byzantine Attacks", IEEE TSP 2020.
# Cost: 7 min a run
# Verdict: 6 match, 6 miss
defaults:
  - override /dataset: mnist
  - override /model: saga_mlp
  - override /aggregator: geometric_median

rounds: 15000
eval_every: 1000
num_clients: 50
checkpoint_seconds: 3600 # SAGA's tables take 9.5 GB.
aggregator:
  iterations: 80
local:
  steps: 1
  batch_size: 1
  lr: 1.0
server:
  lr: 0.1

experiment:
  cases:
    method:
      - { name: SGD, algorithm: plain }
      - { name: Mini-batch SGD, algorithm: plain, local.batch_size: 50, server.lr: 0.5 }
      - { name: SAGA, algorithm: saga }
    attack:
      - { name: No attack, attack: none }
      - { name: Gaussian, attack: gaussian, attack.std: 5.477, num_fake: 20 }
      - { name: Sign flip, attack: ipm, attack.epsilon: 3, num_fake: 20 }
      - { name: Zero sum, attack: ipm, attack.epsilon: 2.5, num_fake: 20 }
  report:
    rows: [case.method]
    cols: [case.attack]
    tolerance: { absolute: 2 }
    published:
      source: Table I of the paper, one seed
      cells:
        - { where: { case.method: SGD, case.attack: No attack }, value: 92.3 }
        - { where: { case.method: SGD, case.attack: Gaussian }, value: 92.5 }
        - { where: { case.method: SGD, case.attack: Sign flip }, value: 0.03 }
        - { where: { case.method: SGD, case.attack: Zero sum }, value: 26.2 }
        - { where: { case.method: Mini-batch SGD, case.attack: No attack }, value: 98.0 }
        - { where: { case.method: Mini-batch SGD, case.attack: Gaussian }, value: 98.0 }
        - { where: { case.method: Mini-batch SGD, case.attack: Sign flip }, value: 90.3 }
        - { where: { case.method: Mini-batch SGD, case.attack: Zero sum }, value: 81.5 }
        - { where: { case.method: SAGA, case.attack: No attack }, value: 96.3 }
        - { where: { case.method: SAGA, case.attack: Gaussian }, value: 96.4 }
        - { where: { case.method: SAGA, case.attack: Sign flip }, value: 86.4 }
        - { where: { case.method: SAGA, case.attack: Zero sum }, value: 92.4 }
