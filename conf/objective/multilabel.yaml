_target_: byzlab.objectives.Multilabel
headline: micro_f1 # or macro_f1, auroc, subset_accuracy
