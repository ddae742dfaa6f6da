_target_: byzlab.topology.graphs.erdos_renyi
p: 0.5
