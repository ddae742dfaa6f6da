# @package hydra
# Runs have their own folders, so Hydra is told to write nothing.
job:
  name: byzlab
run:
  dir: .
sweep:
  dir: . # set at launch, to a folder under results_dir/.sweeps
  subdir: .
output_subdir: null
