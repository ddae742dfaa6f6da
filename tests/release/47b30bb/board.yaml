version: 1
about: A table.
seeds: [0, 1]
rules: [median, mean]
federations:
  table:
    overrides: >
      dataset=csv dataset.path=table.csv model=logreg local.lr=1 num_clients=10 num_byzantine=2
      rounds=3 evaluation.validation=0.2
    chance: 0.5
tuning: {seed: 3, probes: [[flip]]}
waves: [[flip]]
confirmed: 1
attacks: {flip: attack=sign_flip attack.scale=10}
