# A stack of convolutions.
# kernel, padding, pool and relu take one value, or a list with one for each convolution.
_target_: byzlab.models.convolutional.convnet
channels: [20, 50]
kernel: 5
padding: 0
pool: true
relu: true
channel_dropout: 0.0
hidden: 500
dropout: 0.0
