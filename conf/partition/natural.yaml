# @package _global_
# The clients that the data names.
partition:
  _target_: byzlab.data.partitions.natural
num_clients: null # as many as the data has
