_target_: byzlab.attacks.agr_tailored.AgrTailored
direction: sign # std, unit or sign
limit: 100.0 # the largest perturbation, in norms of the honest deviation
grid: 7
refinements: 4
size_factor: 1.0
loss_factor: 1.0
