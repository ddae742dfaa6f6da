_target_: byzlab.topology.graphs.octopus
