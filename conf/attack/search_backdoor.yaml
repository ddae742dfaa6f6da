_target_: byzlab.attacks.search.backdoor.SearchBackdoor
target: 0
poison_share: 0.5
size: 3 # the side of the white square
rehearsals: 24 # the most candidates tried in a round
samples: 256
size_factor: 1.0
loss_factor: 1.0
