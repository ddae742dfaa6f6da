# The model stays as it was trained.
{}
