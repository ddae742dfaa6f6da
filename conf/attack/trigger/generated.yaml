_target_: byzlab.attacks.backdoors.iba.GeneratedNoise
epsilon: 0.75 # in deviations of the inputs
final_epsilon: 0.05
decay: 0.001 # of epsilon, per round
steps: 30 # of the generator, per round
lr: 0.01
