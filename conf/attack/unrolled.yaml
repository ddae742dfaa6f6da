# Fits replicas of the honest clients, and differentiates through the coming rounds.
_target_: byzlab.attacks.unrolled.Unrolled
form: steady # final: only the last planned round counts. fitted: a linear model stands in for the rule
horizon: null # the most rounds that it plans ahead; null: 12, or 8 to 20 for fitted
size_factor: 1.0
loss_factor: 1.0
