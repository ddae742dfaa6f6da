_target_: byzlab.aggregators.gossip.gts.GeometricTrimmedSum
