_target_: drifting.Drifting
