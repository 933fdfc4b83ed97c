"""The Retry-After header (RFC 9110, section 10.2.3)."""

import time
from email.utils import mktime_tz, parsedate_tz

_LONGEST = 3600.0


def retry_after(header: str | None) -> float:
    """Seconds, up to an hour. 0 if there is no such header, or it cannot be read."""
    if not header:
        return 0
    try:
        seconds = mktime_tz(date) - time.time() if (date := parsedate_tz(header)) else float(header)
    except (ValueError, OverflowError):
        return 0
    return min(seconds, _LONGEST) if seconds > 0 else 0
