"""Pre-aggregators, which change the rows before a rule sees them."""
