_target_: byzlab.aggregators.cached_momenta.CachedMomenta
base: median
alpha: 0.5
