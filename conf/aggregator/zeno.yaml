# Needs: n > f
_target_: byzlab.aggregators.zeno.Zeno
trim: null # the rows dropped; null: f
penalty: 0.05 # 1 / (200 lr), which equals the authors' rho = lr / 200
batch_size: 4
root_size: 100
