# @package _global_
# Whether a patient has heart disease, with UCI's four hospitals as the clients.
defaults:
  - override /dataset: csv
  - override /model: logreg
  - override /partition: natural

dataset:
  path: tables/heart_disease_uci.csv
  label_column: heart_disease_status
  classes: { healthy: [0], ill: [1, 2, 3, 4] }
  client_column: dataset_location
num_byzantine: 1
rounds: 50

experiment:
  cases:
    attack:
      - attack: none
      - { attack: sign_flip, attack.scale: 6 }

hydra:
  sweeper:
    params:
      aggregator: mean,median
      seed: 0,1,2,3,4
