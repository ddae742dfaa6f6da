_target_: byzlab.aggregators.gossip.clipped_gossip.ClippedGossip
tau: null # the radius; null: one from the neighbours' distances and f
