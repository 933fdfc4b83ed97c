"""Finds what makes tools hard to reach, in their definitions and in the traffic."""
