# Every client has the same chance.
_target_: byzlab.selection.sampling.Uniform
