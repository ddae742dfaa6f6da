_target_: byzlab.attacks.backdoors.phrases_and_columns.Columns
values: {} # by column, as in +attack.trigger.values.age=99
