# @package _global_
# Cross-entropy, judged by accuracy.
objective:
  _target_: byzlab.objectives.Classification
evaluation:
  metric: accuracy
