"""Principals, keys, roles and policy."""
