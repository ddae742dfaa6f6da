# Any change here, other than to `about`, makes the stored rows stale: raise the version with it.
version: 1
about: >-
  Fashion-MNIST at 14 x 14 and breast cancer, 4 attackers among 20 clients, 20 rounds.
  Its attacks don't include the planner, so an audit may find a much lower worst case.
seeds: [0, 1]

# With 13 clients in a round, f=6 tells the rule of 4 in each: all that there can be.
federations:
  fashion strong:
    overrides: >
      dataset=fashion_mnist dataset.resize=14 model=mlp model.hidden=32 partition=dirichlet
      partition.alpha=0.2 num_clients=20 num_byzantine=4 rounds=20 eval_every=20 local.steps=10
      local.lr=0.2 evaluation.validation=0.05
    chance: 0.1
    backdoors:
      - [backdoor, model_replacement, search_backdoor]
      - [dba, neurotoxin, pgd, constrain_and_scale, layerwise, three_d_fed, chameleon, cerberus, a3fl, iba]
    breakdown: [sign_flip_100, ipm_1, fang_trim, coarse_ipm]
  fashion mild partial:
    overrides: >
      dataset=fashion_mnist dataset.resize=14 model=mlp model.hidden=32 partition=dirichlet
      partition.alpha=2 num_clients=20 num_byzantine=4 per_round=13 f=6 rounds=20 eval_every=20
      local.steps=10 local.lr=0.2 evaluation.validation=0.05
    chance: 0.1
  cancer strong partial:
    overrides: >
      dataset=breast_cancer model=mlp model.hidden=16 partition=dirichlet partition.alpha=0.2
      num_clients=20 num_byzantine=4 per_round=13 f=6 rounds=20 eval_every=20
      evaluation.validation=0.2
    chance: 0.623

tuning:
  seed: 3
  probes: [[sign_flip_100, ipm_1, fang_trim], [coarse_ipm]]
  variants:
    nnm: pre=nnm
    momentum: local.momentum=0.9 local.damped=true local.keep_state=true
    nnm + momentum: pre=nnm local.momentum=0.9 local.damped=true local.keep_state=true

waves:
  - [sign_flip_100]
  - [ipm_1, fang_trim, false_claims, nonfinite]
  - [alie, min_max, mimic, rop, strike, label_flip, adaptive_ipm]
  - [agr_tailored, adaptive_alie, fang_krum, fang_trim_partial, free_rider, poisonedfl]
  - [search, late_search]
confirmed: 3

attacks:
  sign_flip_100: attack=sign_flip attack.scale=100
  false_claims: attack=sign_flip attack.size_factor=1e6 attack.loss_factor=1e-6
  nonfinite: attack=nonfinite
  ipm_1: attack=ipm attack.epsilon=1
  fang_trim: attack=fang_trim
  alie: attack=alie
  min_max: attack=min_max
  mimic: attack=mimic
  rop: attack=rop
  strike: attack=strike
  label_flip: attack=label_flip
  adaptive_ipm: attack=adaptive_ipm
  agr_tailored: attack=agr_tailored
  adaptive_alie: attack=adaptive_alie
  fang_krum: attack=fang_krum
  fang_trim_partial: attack=fang_trim_partial
  free_rider: attack=free_rider
  poisonedfl: attack=poisonedfl
  coarse_ipm: attack=adaptive_ipm attack.limit=8 attack.grid=4 attack.refinements=1
  search: attack=search attack.horizon=5 attack.rehearsals=32
  late_search: attack=search attack.rehearsals=20 attack.start=11
  backdoor: attack=backdoor success.unpoisoned=true
  model_replacement: attack=model_replacement success.unpoisoned=true
  search_backdoor: attack=search_backdoor attack.rehearsals=8 success.unpoisoned=true
  dba: attack=dba success.unpoisoned=true
  neurotoxin: attack=neurotoxin success.unpoisoned=true
  pgd: attack=pgd success.unpoisoned=true
  constrain_and_scale: attack=constrain_and_scale success.unpoisoned=true
  layerwise: attack=layerwise success.unpoisoned=true
  three_d_fed: attack=three_d_fed success.unpoisoned=true
  chameleon: attack=chameleon success.unpoisoned=true
  cerberus: attack=cerberus success.unpoisoned=true
  a3fl: attack=a3fl success.unpoisoned=true
  iba: attack=iba success.unpoisoned=true
