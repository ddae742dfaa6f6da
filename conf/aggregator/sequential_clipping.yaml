_target_: byzlab.aggregators.sequential_clipping.SequentialClipping
tau: 1.0
strata: 3
