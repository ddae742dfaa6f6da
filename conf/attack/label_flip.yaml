_target_: attacks.labels.LabelFlip
