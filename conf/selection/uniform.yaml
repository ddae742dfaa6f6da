_target_: byzlab.selection.sampling.Uniform
