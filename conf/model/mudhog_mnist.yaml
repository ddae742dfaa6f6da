# Gupta, Luo, Ngo and Das, ESORICS 2022, who use it with dataset.resize=32.
_target_: byzlab.models.convolutional.convnet
channels: [6, 16]
kernel: 3
padding: 0
pool: true
relu: true
channel_dropout: 0.0
hidden: [120, 84]
dropout: 0.0
