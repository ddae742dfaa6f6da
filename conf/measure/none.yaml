# Only what every run measures.
{}
