_target_: byzlab.attacks.rop.Rop
radius: null # null: the honest updates' typical distance from the last aggregate
angle: 90.0 # degrees
memory: 0.9 # the paper's lambda
relocation: 1.0 # the paper's pi
server_lr: ${server.lr} # to read the last aggregate from the last global step
size_factor: 1.0
loss_factor: 1.0
