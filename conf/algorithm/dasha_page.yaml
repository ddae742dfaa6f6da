# @package _global_
algorithm:
  _target_: byzlab.algorithms.dasha_page.DashaPage
  probability: null # of a full gradient; null: batch size / samples
  momentum: null # the paper's a; null: 1 / (2 omega + 1)
local:
  steps: 1
