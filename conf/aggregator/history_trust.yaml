_target_: byzlab.aggregators.history_trust.rule.HistoryTrust
deviations: 3.0 # the suspicion at which a client's trust reaches 0
memory: 0.8 # the share of a client's profile that survives each of its rounds
grudge: 0.9 # the share of lost trust that stays lost in each of its rounds
clip: 1.5 # the longest update, as a multiple of the median norm
