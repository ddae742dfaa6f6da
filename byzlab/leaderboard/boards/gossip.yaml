# A change to anything that the rows rest on makes them stale: raise the version with it.
version: 1
about: >-
  Digits, an MLP, Dirichlet 0.5, 2 attackers among 16 nodes on a torus, 20 rounds of 3 epochs.
seeds: [0, 1, 2, 3, 4]
rules: [balance, bridge, clipped_gossip, cs_plus, gts, ios, mean, median, oracle, rsa, ubar]
references:
  mean with no attack: aggregator=mean
  no communication: baseline=local

federations:
  torus: # Eight honest nodes have one attacker among their four neighbours, and six have none.
    overrides: >
      dataset=digits model=mlp model.hidden=32 partition=dirichlet partition.alpha=0.5
      topology=torus topology.attackers=[0,10] topology.floor=false num_clients=16 num_byzantine=2
      f=1 rounds=20 eval_every=20 local.lr=0.3 local.epochs=3 evaluation.validation=0.1
    chance: 0.1

tuning:
  seed: [10, 11]
  probes: [[sign_flip_100, dissensus_1], [planner]]
  variants:
    momentum: local.momentum=0.9 local.damped=true local.keep_state=true

waves: audit

attacks:
  sign_flip_100: attack=sign_flip attack.scale=100
  dissensus_1: attack=dissensus attack.epsilon=1
  adaptive_dissensus: attack=dissensus attack.epsilon=null
  ipm_on_weights: attack=ipm attack.epsilon=1 attack.reference=origin
  planner: attack=planner
  planner_all_updates: attack=planner attack.sees=all_updates
  planner_weakest: attack=planner attack.victim=weakest
  search_5: attack=search attack.horizon=5
  late_search: attack=search attack.start=11
