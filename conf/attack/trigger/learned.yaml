_target_: byzlab.attacks.backdoors.a3fl.AdaptivePatch
size: null # of the square; null: 5/32 of the image's side
steps: 100 # a round
step_size: 0.01 # white is 1 from black
unlearning_steps: 25
unlearned_weight: 0.01 # the paper's lambda; 0: a plain adversarial patch
