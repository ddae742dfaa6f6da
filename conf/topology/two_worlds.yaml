_target_: byzlab.topology.graphs.two_worlds
links: null # null: a majority of the other clique
