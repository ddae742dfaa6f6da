_target_: attacks.alie.Alie
z: null # null: the paper's quantile for the cohort
