# Any of NetworkX's generators or readers. Add its arguments with +topology.NAME=VALUE.
_target_: byzlab.topology.graphs.from_networkx
generator: ??? # such as barabasi_albert_graph or read_graphml
path: null # for a reader
weights: metropolis # null: the edges' own
file_sha256: null # the run fills it in
