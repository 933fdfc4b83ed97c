"""Redis: the connection, the embedded server, and state that replicas share."""
