_target_: byzlab.aggregators.flcert.FLCert
base: mean # the rule within each group
groups: null # null: as many as the base allows, with two or more clients in each
