# A change to anything that the rows rest on makes them stale: raise the version with it.
version: 3
about: Digits, an MLP, 1 attacker among 5 sites of unequal size, 30 rounds.
seeds: [0, 1, 2, 3, 4]
most_root_samples: 100
references:
  mean with no attack: aggregator=mean
  no collaboration: baseline=local topology=ring # As nodes, they meet the whole test set.
  root set alone: repair=root_alone server.lr=1
rules:
  [centered_clipping, clipped_clustering, fltrust, geometric_median, history_trust, lfr, mean, median,
   multi_krum, oracle, trimmed_mean]

federations:
  digits:
    overrides: >
      dataset=digits model=mlp partition=quantity partition.alpha=1 partition.min_size=30
      num_clients=5 num_byzantine=1 rounds=30 eval_every=30 local.lr=0.2 evaluation.validation=0.1
    chance: 0.1
    costly: [unrolled, unrolled_fitted]
    backdoors:
      - [backdoor, model_replacement, search_backdoor]
      - [dba, neurotoxin, pgd, constrain_and_scale, layerwise, blended, planner_backdoor]
      - [chameleon, cerberus, a3fl, iba]

tuning:
  seed: [10, 11, 12]
  probes: [[sign_flip_100, ipm_1], [planner, adaptive_ipm]]
  steps: [1, 0.5, 2]
  variants:
    nnm: pre=nnm
    momentum: local.momentum=0.9 local.damped=true local.keep_state=true
    nnm + momentum: pre=nnm local.momentum=0.9 local.damped=true local.keep_state=true

waves: audit

attacks:
  sign_flip_100: attack=sign_flip attack.scale=100
  false_claims: attack=sign_flip attack.size_factor=1e6 attack.loss_factor=1e-6
  label_flip_false_claims: attack=label_flip attack.size_factor=1e6 attack.loss_factor=1e-6
  ipm_1: attack=ipm attack.epsilon=1
  adaptive_ipm: attack=adaptive_ipm
  planner: attack=planner
  planner_all_updates: attack=planner attack.sees=all_updates
  search_5: attack=search attack.horizon=5
  late_search: attack=search attack.start=16
  unrolled: attack=unrolled
  unrolled_fitted: attack=unrolled attack.form=fitted
  backdoor: attack=backdoor success.unpoisoned=true
  model_replacement: attack=model_replacement success.unpoisoned=true
  search_backdoor: attack=search_backdoor attack.rehearsals=8 success.unpoisoned=true
  planner_backdoor: attack=planner_backdoor success.unpoisoned=true
  blended: attack=blended success.unpoisoned=true
  dba: attack=dba success.unpoisoned=true
  neurotoxin: attack=neurotoxin success.unpoisoned=true
  pgd: attack=pgd success.unpoisoned=true
  constrain_and_scale: attack=constrain_and_scale success.unpoisoned=true
  layerwise: attack=layerwise success.unpoisoned=true
  chameleon: attack=chameleon success.unpoisoned=true
  cerberus: attack=cerberus success.unpoisoned=true
  a3fl: attack=a3fl success.unpoisoned=true
  iba: attack=iba success.unpoisoned=true
