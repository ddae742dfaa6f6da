# Gupta, Luo, Ngo and Das, ESORICS 2022.
_target_: byzlab.models.convolutional.convnet
channels: [24, 24, 48, 48, 96, 96]
kernel: 3
padding: [1, 1, 1, 0, 1, 0]
pool: [false, true, false, true, false, true]
relu: true
channel_dropout: 0.0
hidden: []
dropout: 0.0
