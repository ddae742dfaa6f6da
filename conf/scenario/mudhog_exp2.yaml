# @package _global_
# The second series of Gupta, Luo, Ngo and Das, ESORICS 2022: three classes are flipped.
defaults:
  - mudhog_exp1
  - _self_

scenario:
  label_flip:
    sources: [1, 2, 3]
