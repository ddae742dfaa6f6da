_target_: byzlab.protocol.secret_sharing.SecretShared
groups: 1 # the server learns each group's mean, and the aggregator runs on those
fraction_bits: 32 # values are rounded to 2^-bits, and must lie below 2^(62 - bits)
