# The update as it was trained.
_target_: byzlab.attacks.base.Attack
