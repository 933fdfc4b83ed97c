"""What is counted, and its two forms: a packed sparse row in Redis, and a table in which rows are added up.

Column numbers are stored data. Add to them; never reuse one.
"""

import functools
import math
import struct
import zlib
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

(
    DISPATCHES,
    NO_FIT,
    DECISION_MICROS,
    RECALL_MICROS,
    MODEL_DISPATCHES,
    MODEL_MICROS,
    OFFERED_BYTES,
    CATALOG_BYTES,
    OFFERED,
    REPLAYED,
    CONFIRMED,
    REPAIRED,
    MADE_RIGHT,
    TRUNCATED,
    COST,
    VALUE_SUM,
    VALUE_SAMPLES,
    TASKS_RESOLVED,
    TASKS_FAILED,
    SATISFACTION_SUM,
    SATISFACTION_SAMPLES,
) = range(21)
STATUS = 32
"""Plus the status's number."""
LATENCY = 48
"""Plus the bin. Four bins to a doubling, from 0.1 ms to 28 minutes."""
_BINS, _FIRST_BIN_MICROS = 96, 100
WIDTH = LATENCY + _BINS

Counts = NDArray[np.float64]
_ENTRY = np.dtype([("column", "<u4"), ("count", "<f8")])
_pack_entry = struct.Struct("<Id").pack


def latency_column(micros: int) -> int:
    return LATENCY + min(int(4 * math.log2(max(micros / _FIRST_BIN_MICROS, 1))), _BINS - 1)


def bin_micros(bins: NDArray[np.intp]) -> Counts:
    """The middle of each bin, which is within 9.1% of anything in it."""
    return np.asarray(_FIRST_BIN_MICROS * np.exp2((bins + 0.5) / 4))


def percentile_micros(counts: Counts, share: float) -> Counts:
    """Of one row, or of each. 0 where nothing was timed."""
    below = counts[..., LATENCY:WIDTH].cumsum(axis=-1)
    total = below[..., -1:]
    return np.where(total[..., 0] > 0, bin_micros((below < share * total).sum(axis=-1)), 0)


@functools.lru_cache(maxsize=1024)
def reason_column(status: int, reason: str) -> int:
    """Reasons are an open set, so replicas agree on a column by hashing."""
    return zlib.crc32(f"{status}:{reason}".encode()) | 1 << 31


def pack(row: Mapping[int, float]) -> bytes:
    return b"".join(map(_pack_entry, row, row.values()))


def add_up(rows: Sequence[bytes], places: Sequence[int], height: int, reasons: Sequence[int]) -> Counts:
    """A table in which each packed row is added to the line at its place. `reasons`, sorted, follow column WIDTH."""
    entries = np.frombuffer(b"".join(rows), _ENTRY)
    lines = np.repeat(np.array(places, np.intp), [len(row) // _ENTRY.itemsize for row in rows])
    columns = entries["column"].astype(np.intp)
    hashed = columns >= WIDTH
    # The last column, which is cut off, takes any reason that was first seen during the reading.
    named = np.array([*reasons, 1 << 32])
    found = named.searchsorted(columns[hashed])
    columns[hashed] = WIDTH + np.where(named[found] == columns[hashed], found, len(reasons))
    width = WIDTH + len(named)
    table = np.bincount(lines * width + columns, entries["count"], height * width).astype(np.float64, copy=False)
    # A resolution takes away an unknown outcome, which was never counted if its replica was killed.
    return np.maximum(table, 0, out=table).reshape(height, width)[:, :-1]
