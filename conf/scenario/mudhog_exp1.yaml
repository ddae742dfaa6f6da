# The first series of Gupta, Luo, Ngo and Das, ESORICS 2022, who use num_clients=40.
defaults:
  - custom
  - /attack@unreliable: unreliable
  - /attack@sign_flip: sign_flip
  - /attack@noise: additive_noise
  - /attack@label_flip: targeted_flip
  - _self_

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
  <<: *unset
