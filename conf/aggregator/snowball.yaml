_target_: byzlab.aggregators.snowball.Snowball
suspects: 0.2 # shares of the cohort; the authors' code: 10 suspects, of 50
elected: 0.1
keep: 0.5
step: 0.05
warmup: 24 # rounds that keep only the elected
epochs: 270 # of the autoencoder at first,
tuning_epochs: 30 # and before each step
hidden: 256
latent: 64
weighting: uniform # the authors' code: size
