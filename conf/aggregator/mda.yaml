_target_: aggregators.subsets.MinimumDiameterAveraging
max_subsets: 100000 # it refuses a larger n choose f
