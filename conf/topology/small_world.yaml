_target_: byzlab.topology.graphs.small_world
degree: 6
p: 0.2
