_target_: byzlab.selection.power_of_choice.OneBatchPowerOfChoice
d: null # null: twice per_round
