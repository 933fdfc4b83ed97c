"""Time as the aggregates divide it. Every count goes into a minute, an hour and a day."""

from dataclasses import dataclass
from typing import NamedTuple

from google.protobuf.duration_pb2 import Duration
from google.protobuf.timestamp_pb2 import Timestamp

from reach_server.errors import InvalidRequest

MINUTE, HOUR, DAY = 60, 3600, 86400


def micros(time: Duration | Timestamp) -> int:
    """Several times quicker than protobuf's own conversion, and it runs for every call."""
    return time.seconds * 1_000_000 + time.nanos // 1000


class Period(NamedTuple):
    size: int
    start: int

    def __str__(self) -> str:
        return f"{self.size}:{self.start}"


@dataclass(frozen=True)
class Window:
    start: int
    end: float
    grain: int
    """The finest size that is still kept at the start."""

    def cover(self, coarsest: int = DAY) -> list[Period]:
        """The fewest periods that hold the window, oldest first."""
        periods, at = [], self.start
        while at <= self.end:
            periods.append(Period(max(s for s in (MINUTE, HOUR, DAY) if s <= coarsest and at % s == 0), at))
            at += periods[-1].size
        return periods


class Retention:
    def __init__(self, days: int) -> None:
        self.seconds = days * DAY
        self._kept = {MINUTE: 3 * HOUR, HOUR: 8 * DAY, DAY: self.seconds}

    def holding(self, time: int) -> list[Period]:
        return [Period(size, time - time % size) for size in self._kept]

    def kept(self, now: float) -> list[Period]:
        """Every period that may not have expired yet."""
        return [
            Period(size, number * size)
            for size, kept in self._kept.items()
            for number in range(int(now - kept - MINUTE) // size - 1, int(now) // size + 2)
        ]

    def expiry(self, period: Period) -> int:
        return period.start + period.size + self._kept[period.size] + MINUTE

    def window(self, seconds: float, now: float) -> Window:
        if not 0 < seconds <= self.seconds:
            raise InvalidRequest(
                f"the window must be above 0 and at most {self.seconds // DAY} days (insight.retention_days)"
            )
        grain = next(size for size, kept in self._kept.items() if seconds <= kept)
        return Window(int((now - seconds) // grain * grain), now, grain)
