_target_: byzlab.aggregators.crfl.CRFL
bound: 15.0 # in round t the model is clipped to min(bound, start + growth * t)
start: 2.0
growth: 0.1
std: 0.01
weighting: auto
vote:
  copies: 1000 # 0: no vote
  std: 0.01
  alpha: 0.001
  samples: 1000
  threat: null # such as {round: 10, attackers: 1, scale: 10, poisoned: 0.05}
