_target_: byzlab.topology.graphs.dumbbell
