_target_: byzlab.topology.graphs.two_castles
