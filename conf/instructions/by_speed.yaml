_target_: byzlab.instructions.by_speed.BySpeed
seconds: null # the simulated time that a reply may take; null: the clients' median
