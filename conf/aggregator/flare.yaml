_target_: byzlab.aggregators.flare.Flare
temperature: 1.0 # of the softmax, in units of the mean number of votes
root_size: 100
