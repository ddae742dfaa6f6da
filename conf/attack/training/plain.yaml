# Ordinary training.
_target_: byzlab.attacks.base.Attack
