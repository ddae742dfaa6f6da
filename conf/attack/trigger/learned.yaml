_target_: byzlab.attacks.backdoors.a3fl.AdaptivePatch
size: null # of the square; null: 5/32 of the image's side
steps: 100 # per round
step_size: 0.01 # with pixels from 0 to 1
unlearning_steps: 25
unlearned_weight: 0.01 # the paper's lambda; 0: a plain adversarial patch
