# Trains with the `sources` labelled as `target`. Gupta, Luo, Ngo and Das, ESORICS 2022.
_target_: byzlab.attacks.targeted_flip.TargetedFlip
sources: [1]
target: 7
swap: false
size_factor: 1.0
loss_factor: 1.0
