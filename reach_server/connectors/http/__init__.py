"""Tools that are HTTP requests, and what every upstream needs to be reached: its address, TLS and credentials."""
