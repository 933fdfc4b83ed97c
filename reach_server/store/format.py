"""The version of what is stored in Redis."""

from reach_server.errors import SetupError
from reach_server.store.store import Store

FORMAT = 1


async def check_format(store: Store) -> None:
    key = store.key("format")
    if (stored := await store.call("GET", key)) is None:
        await store.call("SET", key, FORMAT, "NX")
    elif int(stored) > FORMAT:
        raise SetupError(
            f"Redis holds data in format {int(stored)}, written by a newer Agent-Reach; this one reads format "
            f"{FORMAT}. Nothing was changed. Upgrade this server, or restore a backup."
        )
