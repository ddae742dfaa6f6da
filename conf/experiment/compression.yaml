# @package _global_
# Accuracy against the bytes that clients send, with and without ALIE.
# Cost: 5 s a run
defaults:
  - override /dataset: mnist
  - override /partition: dirichlet
  - override /aggregator: geometric_median

rounds: 150
eval_every: 3
num_byzantine: 4
model:
  hidden: 32
local:
  steps: 5

hydra:
  sweeper:
    params:
      attack: none,alie
      seed: 0,1,2

experiment:
  cases:
    method:
      - { name: Uncompressed, compression: none }
      - { name: QSGD (8 bits), compression: qsgd }
      - { name: Rand-10%, compression: rand_k }
      - { name: Sign, compression: sign }
      - { name: Top-1%, compression: top_k, compression.share: 0.01 }
  report:
    rows: [case.method]
    cols: [attack]
    x: bytes_written
    log: x
