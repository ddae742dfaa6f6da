_target_: byzlab.selection.power_of_choice.PowerOfChoice
d: null # null: twice per_round
