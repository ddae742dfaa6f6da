# Multiplies one setting by (size / reference) ** power.
_target_: byzlab.instructions.by_size.BySize
scale: batch_size # lr, batch_size, or work (steps if local.steps is set, else epochs)
power: 1.0
reference: null # null: the cohort's median size
limit: 10.0 # the factor stays between 1 / limit and limit
