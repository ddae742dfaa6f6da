# Worker processes on this machine.
_target_: byzlab.sweeps.pool.run_in_pool
n_jobs: null # null: one for each core, as far as the memory goes; on a GPU, one
