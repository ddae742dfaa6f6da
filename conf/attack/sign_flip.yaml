_target_: attacks.own_update.SignFlip
scale: 1.0
