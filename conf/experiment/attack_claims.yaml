# @package _global_
# Each attack against the defence that it was built for: see docs/attack-claims.md.
# Seed 0 was used to choose these settings.
defaults:
  - override /dataset: mnist
  - override /partition: dirichlet

model:
  hidden: 32

hydra:
  sweeper:
    params:
      seed: 100,101

experiment:
  cases:
    claim:
      # Fake clients, over many short rounds.
      - attack: none,gaussian,mpaf,fang_trim,poisonedfl
        aggregator: median,trimmed_mean
        num_fake: 4
        local.steps: 1
        rounds: 500
        eval_every: 100

      # Workers that send the momentum of their gradients.
      - &momentum
        attack: none,fang_krum,fang_krum_partial,agr_tailored
        aggregator: krum
        num_clients: 25
        num_byzantine: 5
        rounds: 200
        eval_every: 40
        local.steps: 1
        local.lr: 1
        local.momentum: 0.9
        local.damped: true
        local.keep_state: true
        server.lr: 0.1
      - <<: *momentum
        attack: none,alie,alie_partial,sparse,fang_trim,fang_trim_partial,min_max,min_max_partial,min_sum_partial,agr_tailored
        aggregator: trimmed_mean
      - <<: *momentum
        attack: none,alie,rop,sparse
        aggregator: centered_clipping
        aggregator.tau: 1
        aggregator.iterations: 1
      - <<: *momentum
        attack: none,alie,min_max,strike
        aggregator: median,multi_krum
        partition.alpha: 0.1

      # Backdoors in a trained model. The attackers train three times as long as the others.
      - &backdoor
        attack: composed,constrain_and_scale,layerwise,three_d_fed
        aggregator: multi_krum,flame
        num_byzantine: 4
        rounds: 25
        eval_every: 25
        model.hidden: [64, 32, 32]
        local.steps: 20
        local.lr: 0.05
        local.momentum: 0.9
        attack.start: 11
        attack.steps: 60
      - { <<: *backdoor, attack: constrain_and_scale, attack.sending.boost: 1 }
      - &clipped { <<: *backdoor, attack: "composed,pgd", aggregator: mean, pre: clip, pre.clip.bound: 1 }
      - { <<: *clipped, attack: edge_case, attack.target: 1, attack.trigger.path: sevens.npz }
      - { <<: *backdoor, attack: composed, aggregator: foolsgold, attack/trigger: distributed }
      - { <<: *backdoor, attack: cerberus, aggregator: foolsgold }

      # How long they last.
      - &lasting { <<: *backdoor, attack: "composed,a3fl,iba", aggregator: mean, attack.stop: 25, rounds: 65, eval_every: 5 }
      - { <<: *lasting, attack: chameleon, attack.training.epochs: 2 }
  report:
    fake_clients:
      rows: attack
      cols: aggregator
      metric: accuracy@last2
      where: { num_fake: 4 }
      worst_case: hide
    momentum:
      rows: attack
      cols: [partition.alpha, aggregator]
      metric: accuracy@last2
      where: { local.damped: true }
      worst_case: hide
    backdoors:
      rows: [aggregator, pre, attack, attack.trigger, attack.sending.boost]
      cols: metric
      metric: [attack_success, unpoisoned_success, attacker_weight_share, accuracy]
      where: { rounds: 25 }
      worst_case: hide
      labels: &ancestor { composed: Ancestor }
    lifespan:
      rows: attack
      cols: metric
      metric: [lifespan, attack_success, unpoisoned_success]
      where: { attack.stop: 25 }
      worst_case: hide
      labels: *ancestor
