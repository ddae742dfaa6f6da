_target_: byzlab.aggregators.multi_metrics.MultiMetrics
keep: 0.3
weighting: uniform # the authors' code: size
