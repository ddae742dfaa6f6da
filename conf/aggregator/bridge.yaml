_target_: byzlab.aggregators.gossip.bridge.Bridge
mixes_first: false # true: exchange the models from before the local step, as the paper does
