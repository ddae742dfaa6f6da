_target_: byzlab.aggregators.fedredefense.FedREDefense
threshold: 0.6
iterations: 100 # the authors' code: 800 in a client's first round, and then 2,000
steps: 5
released: false # true: the authors' SGD, with their rates for Fashion-MNIST
input_shape: null # of the synthetic samples; null: the data's
