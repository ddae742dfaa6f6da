_target_: byzlab.attacks.gossip.dissensus.Dissensus
epsilon: 1.5 # 1 cancels the gossip step; null: the most harmful, found against the rule
size_factor: 1.0
loss_factor: 1.0
