# A server and its clients.
{}
