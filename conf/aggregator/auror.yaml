_target_: byzlab.aggregators.auror.Auror
threshold: 0.002 # a distance, in the updates' units
warmup: 10 # the rounds in which indicative coordinates are gathered
features: all # or output_layer
