# SGD with momentum on the aggregated step.
optimizer:
  _target_: torch.optim.SGD
  momentum: 0.9
