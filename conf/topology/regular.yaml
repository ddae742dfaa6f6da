_target_: byzlab.topology.graphs.regular
degree: 6
