_target_: byzlab.attacks.backdoors.tail.Tail
source: null # null: the class that the attackers hold most of
rarest: 0.1 # the share of it that is farthest from its mean
