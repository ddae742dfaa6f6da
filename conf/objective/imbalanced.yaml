# Classification, judged by a metric that a common class can't carry.
_target_: byzlab.objectives.Classification
headline: macro_f1 # or balanced_accuracy, auroc
