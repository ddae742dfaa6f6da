# Two pooled convolutions and a layer of 200. Fang et al., USENIX Security 2020.
_target_: byzlab.models.convolutional.convnet
channels: [30, 50]
kernel: 3
padding: 0
pool: true
relu: true
channel_dropout: 0.0
hidden: 200
dropout: 0.0
