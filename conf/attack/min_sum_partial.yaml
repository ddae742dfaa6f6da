# Min-Sum, with the attackers' own updates in place of the honest ones.
_target_: byzlab.attacks.min_max.MinSumPartial
direction: std # std, unit or sign
size_factor: 1.0
loss_factor: 1.0
