_target_: byzlab.topology.graphs.ring
