# The rule gets the updates unchanged.
{}
