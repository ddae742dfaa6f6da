# One tanh layer. Wu, Ling, Chen and Giannakis, IEEE Transactions on Signal Processing, 2020.
_target_: byzlab.models.dense.saga_mlp
hidden: 50
