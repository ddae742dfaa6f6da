# Adam on the aggregated step.
lr: 0.01
optimizer:
  _target_: torch.optim.Adam
  betas: [0.9, 0.99]
  eps: 0.001
