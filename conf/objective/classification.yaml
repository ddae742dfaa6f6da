# @package _global_
objective:
  _target_: byzlab.objectives.Classification
evaluation:
  metric: accuracy
