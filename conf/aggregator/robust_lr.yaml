# Needs: n >= threshold
_target_: byzlab.aggregators.robust_lr.RobustLearningRate
threshold: null # null: f + 1
weighting: auto
