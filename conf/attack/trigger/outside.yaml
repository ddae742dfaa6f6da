_target_: byzlab.attacks.backdoors.edge_case.EdgeCase
path: null # an .npz file of x_train and x_test
file_sha256: null # the run fills it in
