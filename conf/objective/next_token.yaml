_target_: byzlab.objectives.NextToken
