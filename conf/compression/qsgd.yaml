_target_: byzlab.compression.qsgd.QSGD
levels: 127 # on each side of zero, so 8 bits an entry
error_feedback: null # null: on if the chain is biased, unless the algorithm has its own
