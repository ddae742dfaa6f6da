_target_: byzlab.repairs.clp.ChannelLipschitzPruning
every: null # also repair after every so many rounds; null: only after the last
deviations: 3.0 # the paper's u
