_target_: byzlab.selection.sampling.DataSize
replace: false
