_target_: byzlab.attacks.base.Attack
