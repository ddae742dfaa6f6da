_target_: byzlab.attacks.hidra.Hidra
against: filter # or dnc
threshold: null # the filter's bound on the variance; null: 1.1 times the honest updates' largest
size_factor: 1.0
loss_factor: 1.0
