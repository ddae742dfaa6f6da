"""The evaluation modes: held-out samples and clients, early stopping, and the two baselines."""
