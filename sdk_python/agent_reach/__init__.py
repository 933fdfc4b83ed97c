"""The Python SDK of Agent-Reach."""
