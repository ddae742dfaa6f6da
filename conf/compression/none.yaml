# Clients send every number.
{}
