_target_: byzlab.aggregators.fldetector.FLDetector
window: 10
warmup: 10 # a client's rounds before it is scored; the authors wait 50
rest: median # of the clients not excluded; or mean
