"""The messages between the server and its clients, and the two ends that handle them."""
