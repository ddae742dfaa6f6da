# @package _global_
partition:
  _target_: byzlab.data.partitions.natural
num_clients: null # as many as the data has
