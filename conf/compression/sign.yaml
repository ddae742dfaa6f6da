_target_: byzlab.compression.sign.ScaledSign
error_feedback: null # null: on if the chain is biased, unless the algorithm has its own
