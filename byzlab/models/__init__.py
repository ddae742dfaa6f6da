"""Classifiers sized from the dataset. Each returns logits."""
