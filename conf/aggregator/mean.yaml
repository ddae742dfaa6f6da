_target_: byzlab.aggregators.mean.Mean
weighting: auto # size, unless the cohort was drawn by size; or size, or uniform
