_target_: aggregators.krum.Krum
neighbours: null # null: n - f - 2
power: 2
