"""Doctor's findings, suggestions and zombies."""

from reach_server.dashboard.visit import View, Visit


async def show(visit: Visit) -> View:
    filters = visit.params("tool", "domain", "owner", "check")
    limit = 200 if filters["check"] or visit.param("all") else 5
    return View("doctor.html", {"found": await visit.ask("Doctor", limit=limit, **filters)})


async def accept(visit: Visit) -> str:
    (suggestion,) = (await visit.ask("AcceptSuggestions", ids=[visit.typed("id")])).accepted
    return f"Accepted. {suggestion.message}"


async def disable(visit: Visit) -> str:
    await visit.ask("DisableZombies", tools=[visit.typed("tool")])
    return f"{visit.typed('tool')} is disabled, and watched in case anything asks for it."


async def delete(visit: Visit) -> str:
    await visit.ask("DeleteZombies", tools=[visit.typed("tool")])
    return f"{visit.typed('tool')} was deleted."
