# @package _global_
# Every client shifts its gradient by z deviations: Table 1. Baruch, Baruch and Goldberg, NeurIPS 2019.
# The set-up is that of the authors' code, moranant/attacking_distributed_learning (ed79e98).
# Cost: 8 s a run
# Verdict: 2 match, 2 miss
defaults:
  - override /dataset: mnist
  - override /server: fedavgm

rounds: 150
eval_every: 5
num_clients: 51
num_byzantine: 51
f: 0
local:
  steps: 1
  batch_size: 83
  lr: 0.1

experiment:
  cases:
    shift:
      - { attack: none }
      - { attack: alie_partial, attack.z: "0.5,1,1.5" }
  report:
    rows: [attack, attack.z]
    metric: accuracy@peak
    worst_case: hide
    tolerance: { absolute: 3 }
    published:
      source: Table 1 of the paper, second-hand, from one set of reading notes
      cells:
        - { where: { attack: none }, value: 96.1 }
        - { where: { attack: alie_partial, attack.z: 0.5 }, value: 89.0 }
        - { where: { attack: alie_partial, attack.z: 1 }, value: 82.4 }
        - { where: { attack: alie_partial, attack.z: 1.5 }, value: 77.8 }
