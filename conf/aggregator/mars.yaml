_target_: byzlab.aggregators.mars.Mars
top: 0.05 # the share of each layer's channels that describes a model
separation: 6.0 # clusters within so many of their radii are all kept
threshold: null # a distance in its place; the authors' code: 0.03
