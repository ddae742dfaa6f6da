_target_: byzlab.instructions.schedules.Cosine
final: 0.0 # the share of the rate that it falls towards
base: null # the instructions to decay, such as +instructions@instructions.base=table
