# Needs: n >= 2f + 3
_target_: byzlab.aggregators.multi_krum.MultiKrum
m: null # null: n - f
neighbours: null # null: n - f - 2
power: 2
