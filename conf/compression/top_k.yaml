_target_: byzlab.compression.top_k.TopK
share: 0.1 # of the entries
then: null # a compressor for the values that are kept, such as qsgd
error_feedback: null # null: on if the chain is biased, unless the algorithm has its own
