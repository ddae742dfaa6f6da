_target_: byzlab.selection.power_of_choice.StalePowerOfChoice
d: null # null: twice per_round
