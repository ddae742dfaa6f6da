# Every client is as fast as any other.
_target_: byzlab.protocol.resources.equal
seconds_per_sample: 0.001 # for one forward pass
bandwidth: 1000000 # bytes a second
