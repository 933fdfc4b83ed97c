"""Tool definitions, their versions and overlays."""
