# Min-Max, with the attackers' own updates in place of the honest ones.
_target_: byzlab.attacks.min_max.MinMaxPartial
direction: std # std, unit or sign
size_factor: 1.0
loss_factor: 1.0
