# @package _global_
# The typed defence and the usual baselines, against every attack at two levels of heterogeneity.
defaults:
  - override /partition: dirichlet

num_byzantine: 4
eval_every: 5
success: { unpoisoned: false }

experiment:
  baselines:
    - { aggregator: "mean,median,trimmed_mean,krum", pre: none, repair: none }
    - { aggregator: trimmed_mean, pre: nnm, repair: none }
  report:
    by_attack:
      rows: [partition.alpha, attack]
      cols: [aggregator, pre, repair]
    attack_success:
      rows: [aggregator, pre, repair]
      cols: [partition.alpha, attack]
      metric: attack_success
      worst_case: only
    false_alarms:
      rows: [aggregator, pre, repair]
      cols: partition.alpha
      metric: false_alarm_rate
      where: { attack: none }
    worst_case:
      rows: [aggregator, pre, repair]
      cols: [partition.alpha, attack]
      worst_case: only

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      partition.alpha: 1,0.1
      # These need a hidden layer, repeat backdoor, and need a file; the last four need a graph.
      attack: glob(*,exclude=[chameleon,composed,edge_case,dissensus,duplicate,local_alie,spectral])
