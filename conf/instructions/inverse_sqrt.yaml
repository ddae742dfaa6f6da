_target_: byzlab.instructions.schedules.InverseSqrt
base: null # the instructions to decay, such as +instructions@instructions.base=table
