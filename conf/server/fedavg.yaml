# Adds the aggregated step.
{}
