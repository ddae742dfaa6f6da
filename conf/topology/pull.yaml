_target_: byzlab.topology.pull.Pull
peers: 6
