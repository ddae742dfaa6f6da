_target_: byzlab.aggregators.krum.MultiKrum
m: null # null: n - f
neighbours: null # null: n - f - 2
power: 2
