_target_: byzlab.aggregators.mda.MinimumDiameterAveraging
max_subsets: 100000 # it refuses a larger n choose f
