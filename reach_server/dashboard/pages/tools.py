"""All tools: as they are defined, and as they are reached."""

from reach_server.dashboard.pages import windows
from reach_server.dashboard.visit import PAGE_SIZE, View, Visit


async def catalogue(visit: Visit) -> View:
    filters = visit.params("search", "domain", "owner", "security_level", "health", "page_token")
    enabled = {"enabled": True, "disabled": False}.get(visit.param("state"))
    listed = await visit.ask("ListTools", page_size=PAGE_SIZE, enabled=enabled, **filters)
    return View("tools.html", {"listed": listed})


async def funnels(visit: Visit) -> View:
    filters = visit.params("domain", "owner", "verdict", "order", "page_token")
    return View("funnels.html", await windows.report(visit, page_size=PAGE_SIZE, missing_groups=0, **filters))
