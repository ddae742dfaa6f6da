_target_: byzlab.aggregators.mudhog_released.MudHogReleased
warmup: 3
eps: 0.5 # the authors use 0.5 on MNIST and 1.3 on Fashion-MNIST
min_samples: 5
confirm: 2
