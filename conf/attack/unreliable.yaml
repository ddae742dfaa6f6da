# Blurs and skips batches, without malice. Gupta, Luo, Ngo and Das, ESORICS 2022.
_target_: byzlab.attacks.unreliable.Unreliable
batch_share: 0.3 # of each epoch's batches that it trains on
blur_share: 0.5
kernel: 7 # MUD-HoG uses 5, with sigma 30, on Fashion-MNIST
sigma: 50.0
