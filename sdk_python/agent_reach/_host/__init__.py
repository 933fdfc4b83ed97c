"""Runs this process's tools for the server, as host_service.proto describes."""
