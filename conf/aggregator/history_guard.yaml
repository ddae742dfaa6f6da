_target_: byzlab.aggregators.history_guard.rule.HistoryGuard
deviations: 3.0 # standard deviations above the trusted clients' scores that make a suspect
memory: 0.9 # the share of a client's profile that survives each of its rounds
copy_distance: 0.05 # rows this close, as a share of the median distance, are copies
clip: 2.0 # the longest update, as a multiple of the median norm
