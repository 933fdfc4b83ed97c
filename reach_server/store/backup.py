"""Everything under our prefix, as one file that any Redis can take back."""

import gzip
import itertools
import os
import zlib
from pathlib import Path
from typing import Any

import msgspec
from redis.asyncio import Redis

from reach_server.errors import SetupError
from reach_server.store.format import FORMAT

_CHUNK = 500
_READ: dict[bytes, tuple[Any, ...]] = {
    b"string": ("GET",),
    b"hash": ("HGETALL",),
    b"set": ("SMEMBERS",),
    b"list": ("LRANGE", 0, -1),
    b"zset": ("ZRANGE", 0, -1, "WITHSCORES"),
}
# The one stream holds the last minutes' invalid calls, for the repair rate. Their records are kept elsewhere.
_LEFT_OUT = (b"none", b"stream")
_WRITE = {b"string": "SET", b"hash": "HSET", b"set": "SADD", b"list": "RPUSH", b"zset": "ZADD"}


class _Key(msgspec.Struct, array_like=True):
    name: bytes
    kind: bytes
    lasts_ms: int
    values: list[bytes]


class _Backup(msgspec.Struct):
    format: int
    keys: list[_Key]


async def back_up(client: Redis, prefix: str, path: Path) -> int:
    """One transaction reads every key, so that they agree with each other. Returns how many there were."""
    names = sorted({name async for name in client.scan_iter(f"{prefix}*", count=1000)})
    client.response_callbacks.clear()  # Raw replies are already the arguments that write them back.
    pipeline: Any = client.pipeline(transaction=False)
    for name in names:
        pipeline.execute_command("TYPE", name)
    kinds = {name: kind for name, kind in zip(names, await pipeline.execute(), strict=True) if kind not in _LEFT_OUT}
    pipeline = client.pipeline(transaction=True)
    for name, kind in kinds.items():
        pipeline.execute_command(_READ[kind][0], name, *_READ[kind][1:]).execute_command("PTTL", name)
    replies = await pipeline.execute()
    keys = [
        _Key(name[len(prefix) :], kind, lasts_ms, [values] if kind == b"string" else values)
        for (name, kind), values, lasts_ms in zip(kinds.items(), replies[::2], replies[1::2], strict=True)
        if lasts_ms != -2
    ]
    if not keys:
        raise SetupError("there is nothing to back up: check `data_dir`, `redis_url` and `redis.prefix`")
    stored = next(int(key.values[0]) for key in keys if key.name == b"format")
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(gzip.compress(msgspec.msgpack.encode(_Backup(stored, keys)), compresslevel=3))
    return len(keys)


async def restore(client: Redis, prefix: str, path: Path) -> int:
    """All or nothing, into an empty prefix. What expires gets the time that it had left."""
    try:
        backup = msgspec.msgpack.decode(gzip.decompress(path.read_bytes()), type=_Backup)
    except (gzip.BadGzipFile, EOFError, zlib.error, msgspec.DecodeError):
        raise SetupError(f"{path} is not a whole file written by `reach backup`") from None
    if backup.format > FORMAT:
        raise SetupError(f"{path} is in format {backup.format}, from a newer Agent-Reach; this one reads {FORMAT}")
    async for _ in client.scan_iter(f"{prefix}*", count=1000):
        raise SetupError("Redis already holds data under this prefix. Restore into a new data folder or prefix.")
    pipeline: Any = client.pipeline(transaction=True)
    for key in backup.keys:
        name = prefix.encode() + key.name
        values = iter(key.values[::-1] if key.kind == b"zset" else key.values)  # ZADD takes each score first.
        while chunk := list(itertools.islice(values, _CHUNK)):
            pipeline.execute_command(_WRITE[key.kind], name, *chunk)
        if key.lasts_ms >= 0:
            pipeline.execute_command("PEXPIRE", name, key.lasts_ms)
    await pipeline.execute()
    return len(backup.keys)
