# An entry sets any of lr, batch_size, and epochs or steps. What it leaves out comes from
# `default`, and then from `local`.
_target_: byzlab.instructions.table.InstructionTable
default: {}
clients: {} # by id or range of ids, such as {0: {lr: 0.01}, 5-9: {epochs: 2}}
