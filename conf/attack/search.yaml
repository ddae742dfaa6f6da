# Tries many forged updates on a copy of the defence each round, and sends the most harmful.
_target_: byzlab.attacks.search.Search
rehearsals: 64 # the most candidates tried in a round
horizon: 1.0 # a perturbation is scored as if accepted this many times
samples: 256 # attackers' training samples that score a candidate
size_factor: 1.0
loss_factor: 1.0
