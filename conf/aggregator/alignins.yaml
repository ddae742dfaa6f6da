_target_: byzlab.aggregators.alignins.AlignIns
top: 0.3 # the share of a row's entries whose signs are compared
cosine_radius: 1.0
sign_radius: 1.0
weighting: uniform # the authors' code: size
