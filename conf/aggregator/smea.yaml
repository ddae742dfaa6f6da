_target_: byzlab.aggregators.smea.SmallestMaximumEigenvalueAveraging
max_subsets: 100000 # it refuses a larger n choose f
