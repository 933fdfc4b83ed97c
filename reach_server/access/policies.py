"""The policy in force: the settings' `reach_policy`, with the document that `reach apply` stored laid over it."""

import logging
from typing import Any

from reach_server import jsontext
from reach_server.errors import InvalidRequest
from reach_server.records.recorder import Recorder
from reach_server.settings.policy import Policy
from reach_server.settings.section import parse
from reach_server.store.mirror import Mirror, Rows

log = logging.getLogger(__name__)

# Applying a document adds to these, so that it cannot drop a safeguard that the server's own file sets.
_ADDED_TO = ("rules", "policies", "limits", "quotas", "blocked_users")


class Policies:
    def __init__(self, configured: Policy, state: Mirror, records: Recorder) -> None:
        self._configured = _document(configured)
        self._records = records
        self._table = state.table("policy", self._apply)
        self.current = configured
        self.applied: dict[str, Any] = {}
        self.problem = ""
        """Why the stored document is not in force, if it is not."""

    def exported(self) -> dict[str, Any]:
        return _document(self.current)

    def check(self, document: Any) -> Policy:
        """The policy that applying this document would give."""
        added = _document(parse(Policy, document, "reach_policy"))
        merged = self._configured | added
        for key in added.keys() & self._configured.keys():
            ours, theirs = self._configured[key], added[key]
            if key in _ADDED_TO:
                replaced = {_identity(entry) for entry in theirs}
                merged[key] = [entry for entry in ours if _identity(entry) not in replaced] + theirs
            elif isinstance(ours, dict) and isinstance(theirs, dict):
                merged[key] = ours | theirs
        return parse(Policy, merged, "reach_policy")

    async def apply(self, document: dict[str, Any], actor: str) -> None:
        self.check(document)
        if changed := sorted(key for key in document | self.applied if document.get(key) != self.applied.get(key)):
            await self._table.put({"applied": jsontext.dumps(document).encode()})
            await self._records.change(actor, "policy_applied", "reach_policy", f"changed {', '.join(changed)}")

    def _apply(self, rows: Rows) -> None:
        self.applied = jsontext.loads(rows["applied"] or b"{}")
        try:
            self.current, self.problem = self.check(self.applied), ""
        except InvalidRequest as error:
            self.problem = str(error)
            log.error("the applied policy cannot be used here, so the previous one stays in force: %s", error)


def _document(policy: Policy) -> dict[str, Any]:
    document = policy.model_dump(mode="json", exclude_unset=True, by_alias=True)
    if "blocked_users" in document:
        document["blocked_users"].sort()
    return document


def _identity(entry: Any) -> str:
    return jsontext.digest(entry.get("name") or entry if isinstance(entry, dict) else entry)
