# @package _global_
# In config.yaml itself, this choice would win over an experiment's.
defaults:
  - override /hydra/launcher: byzlab
