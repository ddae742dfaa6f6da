_target_: byzlab.aggregators.krum.Krum
neighbours: null # null: n - f - 2
power: 2
