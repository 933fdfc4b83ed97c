"""The use cases: one function for each RPC."""
