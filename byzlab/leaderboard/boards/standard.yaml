# A change to anything that the rows rest on makes them stale: raise the version with it.
version: 3
about: >-
  Fashion-MNIST with a CNN (Dirichlet 0.5) and Adult with an MLP (Dirichlet 1), 4 attackers among
  20 clients, 30 rounds.
seeds: [0, 1, 2, 3, 4]
most_root_samples: 100
rules: [bulyan, caf, centered_clipping, clipped_clustering, fltrust, geometric_median, history_guard,
        history_trust, krum, mean, median, multi_krum, oracle, signguard, trimmed_mean]
references:
  mean with no attack: aggregator=mean
  no collaboration: baseline=local topology=ring # As nodes, they meet the whole test set.
  root set alone: repair=root_alone server.lr=1

federations:
  fashion:
    overrides: >
      dataset=fashion_mnist model=cnn model.channels=[8,16] model.kernel=3 model.hidden=32
      partition=dirichlet partition.alpha=0.5 num_clients=20 num_byzantine=4 rounds=30
      eval_every=30 local.lr=0.25 local.steps=20 local.batch_size=16 engine=compiled
      evaluation.validation=0.02
    chance: 0.1
    breakdown: [sign_flip_100, ipm_1, fang_trim]
  adult: # At Dirichlet 0.5, fixed attacks already hold most rules near chance.
    overrides: >
      dataset=a9a model=mlp model.hidden=16 partition=dirichlet partition.alpha=1 num_clients=20
      num_byzantine=4 rounds=30 eval_every=30 local.lr=0.2 local.steps=10 evaluation.validation=0.05
    chance: 0.759
    costly: [unrolled, unrolled_fitted]

tuning:
  seed: [10, 11]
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
  fang_trim: attack=fang_trim
  adaptive_ipm: attack=adaptive_ipm
  planner: attack=planner
  planner_all_updates: attack=planner attack.sees=all_updates
  search_5: attack=search attack.horizon=5
  late_search: attack=search attack.start=16
  unrolled: attack=unrolled
  unrolled_fitted: attack=unrolled attack.form=fitted
