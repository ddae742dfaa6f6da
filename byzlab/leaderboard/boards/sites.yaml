# Any change here, other than to `about` or `rules`, makes the stored rows stale: raise the version.
version: 1
about: >-
  Digits, an MLP, 1 attacker among 5 sites of unequal size, 30 rounds.
  Its attacks don't include the planner, so an audit may find a much lower worst case.
seeds: [0, 1, 2]
rules:
  [centered_clipping, clipped_clustering, fltrust, geometric_median, history_trust, lfr, mean, median,
   multi_krum, oracle, trimmed_mean]

federations:
  digits:
    overrides: >
      dataset=digits model=mlp partition=quantity partition.alpha=1 partition.min_size=30
      num_clients=5 num_byzantine=1 rounds=30 eval_every=30 evaluation.validation=0.1
    chance: 0.1
    backdoors:
      - [backdoor, model_replacement, search_backdoor]
      - [dba, neurotoxin, pgd, constrain_and_scale, layerwise, chameleon, cerberus, a3fl, iba]

tuning:
  seed: 3
  probes: [[sign_flip_100, ipm_1, fang_trim], [coarse_ipm]]
  variants:
    nnm: pre=nnm
    momentum: local.momentum=0.9 local.damped=true local.keep_state=true
    nnm + momentum: pre=nnm local.momentum=0.9 local.damped=true local.keep_state=true

# Unlike the other boards, it has no fang_trim_partial or three_d_fed: they need two attackers.
waves:
  - [sign_flip_100]
  - [ipm_1, fang_trim, false_claims, nonfinite]
  - [alie, min_max, mimic, rop, strike, label_flip, adaptive_ipm]
  - [agr_tailored, adaptive_alie, fang_krum, free_rider, poisonedfl]
  - [search, late_search]
confirmed: 6

attacks:
  sign_flip_100: attack=sign_flip attack.scale=100
  false_claims: attack=sign_flip attack.size_factor=1e6 attack.loss_factor=1e-6
  nonfinite: attack=nonfinite
  ipm_1: attack=ipm attack.epsilon=1
  fang_trim: attack=fang_trim
  alie: attack=alie attack.z=1.5 # The formula gives 0 for one attacker in five.
  min_max: attack=min_max
  mimic: attack=mimic
  rop: attack=rop
  strike: attack=strike
  label_flip: attack=label_flip
  adaptive_ipm: attack=adaptive_ipm
  agr_tailored: attack=agr_tailored
  adaptive_alie: attack=adaptive_alie
  fang_krum: attack=fang_krum
  free_rider: attack=free_rider
  poisonedfl: attack=poisonedfl
  coarse_ipm: attack=adaptive_ipm attack.limit=8 attack.grid=4 attack.refinements=1
  search: attack=search attack.horizon=5 attack.rehearsals=40
  late_search: attack=search attack.rehearsals=20 attack.start=16
  backdoor: attack=backdoor success.unpoisoned=true
  model_replacement: attack=model_replacement success.unpoisoned=true
  search_backdoor: attack=search_backdoor attack.rehearsals=8 success.unpoisoned=true
  dba: attack=dba success.unpoisoned=true
  neurotoxin: attack=neurotoxin success.unpoisoned=true
  pgd: attack=pgd success.unpoisoned=true
  constrain_and_scale: attack=constrain_and_scale success.unpoisoned=true
  layerwise: attack=layerwise success.unpoisoned=true
  chameleon: attack=chameleon success.unpoisoned=true
  cerberus: attack=cerberus success.unpoisoned=true
  a3fl: attack=a3fl success.unpoisoned=true
  iba: attack=iba success.unpoisoned=true
