# Every client gets the settings under `local`.
_target_: byzlab.instructions.base.Policy
