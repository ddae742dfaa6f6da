_target_: byzlab.attacks.backdoors.chameleon.Contrastive
epochs: 10 # of the first stage
lr: 0.015
temperature: 0.07
target_weight: 6.0
