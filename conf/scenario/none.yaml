# No mixed population.
{}
