"""Doors: they authenticate, translate and call the service."""
