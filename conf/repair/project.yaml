_target_: byzlab.repairs.project.Project
every: null # also repair after every so many rounds; null: only after the last
root_size: 100 # samples taken from the clients
floor: 0.3 # a direction with this share of the mean variance is halved
variations: 4 # varied copies of the root set
