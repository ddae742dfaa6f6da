_target_: byzlab.aggregators.sign_vote.SignVote
step: 0.01 # how far each coordinate moves
