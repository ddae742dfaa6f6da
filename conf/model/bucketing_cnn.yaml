# Karimireddy, He and Jaggi, ICLR 2022.
_target_: byzlab.models.convolutional.convnet
channels: [32, 64]
kernel: 3
padding: 0
pool: [false, true]
relu: [true, false]
channel_dropout: 0.25
hidden: 128
dropout: 0.5
