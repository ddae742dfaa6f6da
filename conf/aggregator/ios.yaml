_target_: byzlab.aggregators.gossip.ios.Ios
