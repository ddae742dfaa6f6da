_target_: aggregators.mean.Mean
weighting: auto # size, unless the cohort was drawn by size; or size, or uniform
