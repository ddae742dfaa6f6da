# @package _global_
algorithm:
  _target_: byzlab.algorithms.saga.Saga
local:
  steps: 1
