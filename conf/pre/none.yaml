# The rule gets the rows as they came.
{}
