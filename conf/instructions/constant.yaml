_target_: byzlab.instructions.base.Policy
