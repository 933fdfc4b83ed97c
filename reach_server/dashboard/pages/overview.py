"""The key figures, and what needs a person."""

from reach_server.dashboard.pages import approvals, windows
from reach_server.dashboard.visit import View, Visit


async def show(visit: Visit) -> View:
    figures = await windows.report(visit, order="lost", page_size=100, **visit.params("domain", "owner"))
    down = await visit.ask("ListTools", health="unreachable", enabled=True, page_size=1)
    waiting = await approvals.waiting(visit, approver="operator")
    return View("overview.html", figures | waiting | {"down": down.total})
