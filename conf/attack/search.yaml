# Rehearses many forged updates against the defence in each round, and sends the most harmful.
_target_: byzlab.attacks.search.Search
rehearsals: 64 # the most in a round
horizon: 1.0 # a push is scored as if it got through this many times
samples: 256 # of the attackers' own, to score a rehearsal on
size_factor: 1.0
loss_factor: 1.0
