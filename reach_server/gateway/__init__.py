"""One call's way, a module for each step."""
