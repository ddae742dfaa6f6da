_target_: byzlab.attacks.backdoors.three_d_fed.Camouflaged
boost: 5.0 # the largest factor that scales a small update
masked_share: 0.8 # of the output neurons
server_lr: ${server.lr} # to read its indicators
