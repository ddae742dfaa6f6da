# The function is given those of client, round, rounds, default and probe that it names. It returns
# a dictionary with any of lr, batch_size, and epochs or steps.
_target_: byzlab.instructions.function.FromFunction
function:
  _target_: ???
