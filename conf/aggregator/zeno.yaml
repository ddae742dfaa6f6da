# Needs: n > f
_target_: byzlab.aggregators.zeno.Zeno
trim: null # the rows dropped; null: f
penalty: 0.05 # the authors' rho = lr / 200 is 1 / (200 lr) here
batch_size: 4
root_size: 100
