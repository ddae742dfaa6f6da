_target_: byzlab.topology.edge_list.edge_list
path: null # a text or CSV file
edges: null # in place of a file, as in [[0,1],[1,2]]
file_sha256: null # the run fills it in
