# @package _global_
algorithm:
  _target_: byzlab.algorithms.marina.Marina
  probability: null # of a full gradient; null: min(batch size / samples, 1 / (1 + omega))
  version: 1 # 2: a message is added to the client's own estimate, and not to the aggregate
local:
  steps: 1
