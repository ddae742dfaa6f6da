_target_: byzlab.selection.afl.ActiveSelection
drop: 0.75 # the share of clients, lowest losses first, that the softmax leaves out
factor: 0.01 # multiplies the losses in the softmax
uniform: 0.1 # the share of the cohort that is drawn evenly
