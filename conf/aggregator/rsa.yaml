_target_: byzlab.aggregators.gossip.rsa.DecentralisedRsa
penalty: 0.01 # the paper's lambda
