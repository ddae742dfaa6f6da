_target_: byzlab.aggregators.gossip.cs_plus.CsPlus
