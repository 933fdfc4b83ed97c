"""Whether tools can be reached."""
