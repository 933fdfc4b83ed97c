"""JSON Schema: checked at registration, enforced on calls, and exported to model providers."""

from reach_server.catalog.schema.checker import Checked, Checker
from reach_server.catalog.schema.hints import explain
from reach_server.catalog.schema.normal import normalize
from reach_server.catalog.schema.providers import portable, provider_problems

__all__ = ["Checked", "Checker", "explain", "normalize", "portable", "provider_problems"]
