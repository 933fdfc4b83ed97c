"""Ids of calls, dispatches and confirmations."""

import os


def new_id() -> str:
    """Unguessable, since holding an id is part of the right to use it."""
    return os.urandom(12).hex()
