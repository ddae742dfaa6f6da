_target_: byzlab.aggregators.signs.SignVote
step: 0.01 # how far each coordinate moves
