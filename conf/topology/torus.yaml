_target_: byzlab.topology.graphs.torus
rows: null # null: as near a square as num_clients allows
