_target_: byzlab.aggregators.fldetector.FLDetector
window: 10
warmup: 50 # a client's rounds before it is scored; the first verdict comes `window` rounds later
rest: median # how the remaining clients are aggregated: median or mean
