# @package _global_
# The first series of Gupta, Luo, Ngo and Das, ESORICS 2022.
defaults:
  - custom@scenario
  - /attack@scenario.unreliable: unreliable
  - /attack@scenario.sign_flip: sign_flip
  - /attack@scenario.noise: additive_noise
  - /attack@scenario.label_flip: targeted_flip
  - _self_

num_clients: 40

scenario:
  level: 3 # 1 to 6: picks from each list of counts

  unreliable:
    count: [1, 2, 3, 4, 4, 4]
    <<: &unset # listed so that they can be overridden; null timing follows the scenario's
      { fraction: null, ids: null, start: null, stop: null, on_rounds: null, off_rounds: null }
  sign_flip:
    count: [1, 2, 3, 4, 5, 5]
    <<: *unset
  noise:
    count: [1, 2, 3, 4, 5, 6]
    <<: *unset
  label_flip:
    count: [3, 4, 5, 6, 7, 8]
    ranked_by_class: null # a class: choose the clients with the most samples of it
    first_rank: null
    <<: *unset
