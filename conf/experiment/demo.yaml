# @package _global_
defaults:
  - override /partition: dirichlet

num_byzantine: 4
