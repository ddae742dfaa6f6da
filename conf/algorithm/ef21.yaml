# @package _global_
algorithm:
  _target_: byzlab.algorithms.ef21.EF21
  full: true # false: a batch's gradient
local:
  steps: 1
