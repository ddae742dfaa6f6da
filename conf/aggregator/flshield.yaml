_target_: byzlab.aggregators.flshield.FLShield
mix: 0.75 # the other clients' share of a representative
per_class: 30 # the most samples that a validator tries
