_target_: byzlab.protocol.schedules.Asynchronous
count: null # replies that close a round; with no time_budget either, half of per_round
time_budget: null # simulated seconds that close a round
max_staleness: null # replies that started more rounds ago are discarded
discount: 0.5 # a reply is scaled by 1 / (1 + staleness)^discount
redispatch: after_aggregating # or after_reply
dropout: 0.0 # the chance that a selected client never replies
