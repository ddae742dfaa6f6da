_target_: byzlab.instructions.schedules.StepDecay
factor: 0.5
at: null # the first rounds of each lower rate; null: after half and three quarters of the run
every: null # in place of at: after every so many rounds
base: null # the instructions to decay, such as +instructions@instructions.base=table
