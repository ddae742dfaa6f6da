_target_: no_twins.NoTwins
