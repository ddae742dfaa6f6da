_target_: byzlab.aggregators.fldetector.FLDetectorNoRestart
window: 10
warmup: 10 # a client's rounds before it is scored
rest: median # how the remaining clients are aggregated: median or mean
