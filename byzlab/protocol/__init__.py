"""What passes between the server and its clients, when it arrives, and what it costs."""
