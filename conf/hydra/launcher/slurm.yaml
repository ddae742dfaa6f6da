# One array task for each cell. Every key of Hydra's submitit launcher can be set here or typed,
# such as hydra.launcher.partition, account, qos and gpus_per_node.
defaults:
  - submitit_slurm

cpus_per_task: 2
mem_gb: null # null: what the largest cell is estimated to need, and at least 4
timeout_min: 120
max_num_timeout: 20 # a job that runs out of time is requeued, and resumes
array_parallelism: 64
stderr_to_stdout: true
