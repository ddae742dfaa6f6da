_target_: byzlab.protocol.resources.from_file
path: ??? # a table with the columns client, seconds_per_sample and bandwidth (bytes a second)
