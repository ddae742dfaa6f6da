# Needs: n >= 2f + 3
_target_: byzlab.aggregators.krum.Krum
neighbours: null # null: n - f - 2
power: 2
