# Needs: n >= threshold
_target_: byzlab.aggregators.signs.RobustLearningRate
threshold: null # null: f + 1
weighting: auto
