# @package hydra
# Runs have their own folders, so Hydra is told to write as little as it can.
run:
  dir: .
sweep:
  dir: ${results_dir}/.sweeps/${now:%Y-%m-%d_%H-%M-%S_%f}
  subdir: .
output_subdir: null
