"""Code generated from proto/agent_reach/v1."""
