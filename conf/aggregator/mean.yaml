_target_: byzlab.aggregators.mean.Mean
weighting: auto # size, uniform, or auto: size unless clients were already selected by size
