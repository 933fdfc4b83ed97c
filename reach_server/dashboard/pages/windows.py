"""The stretch of time that a page's figures cover."""

from typing import Any

from agent_reach.plain import unknown
from reach_server.dashboard.visit import Visit
from reach_server.errors import InvalidRequest

_MINUTES = {"15m": 15, "1h": 60, "24h": 1440, "7d": 7 * 1440, "30d": 30 * 1440}


async def report(visit: Visit, **fields: Any) -> dict[str, Any]:
    """A page's `report`, `window` and `windows`.

    With no window chosen it is a day, or less if that holds all of the day's traffic, as it does on a new server.
    """
    kept = visit.service.parts.settings.insight.retention_days * 1440
    windows = [name for name, minutes in _MINUTES.items() if minutes <= kept]
    if (window := visit.param("window") or "24h") not in windows:
        raise InvalidRequest(unknown("window", window, windows))

    async def over(window: str) -> Any:
        return await visit.ask("Report", window_ms=_MINUTES[window] * 60_000, **fields)

    found = await over(window)
    active = [bool(p.dispatches or p.succeeded or p.failed or p.rejected or p.held) for p in found.series]
    if not visit.param("window") and any(active) and not any(active[:-2]):
        for shorter in ("1h", "15m"):
            part = await over(shorter)
            if part.calls.count < found.calls.count or part.dispatches.count < found.dispatches.count:
                break
            window, found = shorter, part
    return {"report": found, "window": window, "windows": windows}
