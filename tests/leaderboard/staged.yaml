# For runs whose results are made up. Its attacks only need names.
version: 1
seeds: [0, 1, 2]
most_root_samples: 100
federations:
  digits:
    overrides: num_byzantine=4 evaluation.validation=0.1
    chance: 0.1
    backdoors: [[backdoor, model_replacement, search_backdoor], [dba, cerberus]]
    breakdown: [sign_flip_100, ipm_1]
tuning:
  seed: 3
  probes: [[sign_flip_100, ipm_1], [adaptive_ipm]]
  variants:
    nnm: pre=nnm
    momentum: local.momentum=0.9 local.damped=true
    nnm + momentum: pre=nnm local.momentum=0.9 local.damped=true
waves: [[sign_flip_100], [ipm_1, nonfinite], [alie, adaptive_ipm], [search]]
confirmed: 3
attacks:
  sign_flip_100: attack=sign_flip attack.scale=100
  nonfinite: attack=nonfinite
  ipm_1: attack=ipm attack.epsilon=1
  alie: attack=alie
  adaptive_ipm: attack=adaptive_ipm
  search: attack=search
  backdoor: attack=backdoor success.unpoisoned=true
  model_replacement: attack=model_replacement success.unpoisoned=true
  search_backdoor: attack=search_backdoor success.unpoisoned=true
  dba: attack=dba success.unpoisoned=true
  cerberus: attack=cerberus success.unpoisoned=true
