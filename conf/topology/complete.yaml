_target_: byzlab.topology.graphs.complete
