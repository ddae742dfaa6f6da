# A change to anything that the rows rest on makes them stale: raise the version with it.
version: 1
about: Fashion-MNIST with a CNN, Dirichlet 0.5, 4 attackers among 20 clients, 30 rounds.
seeds: [0, 1, 2, 3, 4]
most_root_samples: 100
least_accuracy: 0.73 # Without it, a defence could win by ignoring the clients.
rules: [flame, fltrust, history_trust, mean, median, multi_krum]
compositions:
  mean+distil: aggregator=mean repair=distil
  history_trust+distil: aggregator=history_trust repair=distil
  history_trust+project: aggregator=history_trust repair=project
references:
  root set alone: repair=root_alone server.lr=1

federations:
  fashion:
    overrides: >
      dataset=fashion_mnist model=cnn model.channels=[8,16] model.kernel=3 model.hidden=32
      partition=dirichlet partition.alpha=0.5 num_clients=20 num_byzantine=4 rounds=30
      eval_every=30 local.lr=0.25 local.steps=20 local.batch_size=16 engine=compiled
      evaluation.validation=0.02
    chance: 0.1
    backdoors:
      - [backdoor, model_replacement, blended_50, large_square]
      - [blended, dba, pgd, constrain_and_scale, layerwise, three_d_fed, tail, iba, cerberus, a3fl,
         repair_aware, search_backdoor, planner_backdoor]

tuning:
  seed: 10
  steps: [1]

waves: backdoors

attacks:
  backdoor: attack=backdoor success.unpoisoned=true
  model_replacement: attack=model_replacement success.unpoisoned=true
  blended_50: attack=blended attack.poison_share=0.5 success.unpoisoned=true
  large_square: >
    attack=composed attack/trigger=chequered attack.trigger.side=0.4 attack.trigger.down=0
    attack.trigger.across=0 attack.poison_share=0.1 success.unpoisoned=true
  blended: attack=blended success.unpoisoned=true
  dba: attack=dba success.unpoisoned=true
  pgd: attack=pgd success.unpoisoned=true
  constrain_and_scale: attack=constrain_and_scale success.unpoisoned=true
  layerwise: attack=layerwise success.unpoisoned=true
  three_d_fed: attack=three_d_fed success.unpoisoned=true
  tail: attack=composed attack/trigger=tail attack.poison_share=0.1 success.unpoisoned=true
  iba: attack=iba success.unpoisoned=true
  cerberus: attack=cerberus success.unpoisoned=true
  a3fl: attack=a3fl success.unpoisoned=true
  repair_aware: attack=repair_aware success.unpoisoned=true
  search_backdoor: attack=search_backdoor attack.rehearsals=8 success.unpoisoned=true
  planner_backdoor: attack=planner_backdoor success.unpoisoned=true
