_target_: byzlab.aggregators.fldetector.FLDetectorNoRestart
window: 10
warmup: 10 # a client's rounds before it is scored
rest: median # of the clients not excluded; or mean
