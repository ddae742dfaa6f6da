_target_: byzlab.protocol.schedules.Synchronous
deadline: null # simulated seconds; later replies are discarded
over_selection: 0.0 # select this share more than per_round, and keep the first per_round replies
dropout: 0.0 # the chance that a selected client never replies
