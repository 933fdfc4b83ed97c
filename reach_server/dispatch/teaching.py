"""What teaches recall: feedback, successful reads, and writes that a person confirmed."""

import asyncio

from agent_reach.v1.call_pb2 import STATUS_OK, CallRecord
from agent_reach.v1.dispatch_pb2 import TASK_OUTCOME_FAILED, DispatchRecord, FeedbackRecord, TaskOutcome
from agent_reach.v1.dispatch_service_pb2 import FeedbackRequest
from reach_server.access.caller import Caller
from reach_server.access.policies import Policies
from reach_server.background import Tasks
from reach_server.catalog.catalog import Catalog
from reach_server.dispatch.learning import Learning
from reach_server.errors import InvalidRequest, NotFound, check_limit
from reach_server.records.recorder import Record, Recorder
from reach_server.store.store import Store

_FEEDBACK_SECONDS = 7 * 86400
_OTHER_REPLICA_SECONDS = 0.3
# Learning from calls is a luxury: under load most are passed over.
_CALLS_A_BATCH, _BATCHES_AT_ONCE = 8, 2


class Teacher:
    def __init__(
        self, learning: Learning, store: Store, catalog: Catalog, policies: Policies, records: Recorder
    ) -> None:
        self._learning, self._store, self._catalog = learning, store, catalog
        self._policies, self._records = policies, records
        self._tasks = Tasks()
        records.listen(self._recorded)

    async def stop(self) -> None:
        await self._tasks.stop(grace=1)

    async def find(self, dispatch_id: str) -> DispatchRecord | None:
        check_limit("dispatch_id", len(dispatch_id), 256)
        if not dispatch_id:
            raise InvalidRequest("dispatch_id is required")
        if dispatch := await self._records.find_dispatch(dispatch_id):
            return dispatch
        await asyncio.sleep(_OTHER_REPLICA_SECONDS)  # It may still be in another replica's batch.
        return await self._records.find_dispatch(dispatch_id)

    async def feedback(self, caller: Caller, request: FeedbackRequest) -> bool:
        """False if the dispatch has had its feedback."""
        check_limit("tool", len(request.tool), 256)
        if not 0 <= request.satisfaction <= 1:
            raise InvalidRequest("satisfaction must be from 0 to 1")
        if request.outcome not in TaskOutcome.values():
            raise InvalidRequest(f"unknown outcome {request.outcome}")
        if not (request.tool or request.outcome or request.HasField("satisfaction")):
            raise InvalidRequest("feedback needs a tool, an outcome or a satisfaction")
        dispatch = await self.find(request.dispatch_id)
        if not (dispatch and _made_by(caller, dispatch) and (seconds := self._seconds_left(dispatch)) > 0):
            raise NotFound("this caller has no such dispatch, or its record is gone")
        tool = self._catalog.find(request.tool) if request.tool else None
        if request.tool and not (tool and tool.enabled and caller.may_use(tool)):
            raise NotFound(f"there is no tool {request.tool!r}")

        # A repeat after a failure must still count, so the lesson is stored before the dispatch is closed for good.
        if not await self._store.call("SET", self._key(dispatch), 1, "NX", "EX", 30):
            return False
        try:
            if tool or request.outcome == TASK_OUTCOME_FAILED:
                await self._learning.withdraw(dispatch.query, dispatch.user_id)
            if tool and self._policies.current.learning:
                await self._teach(dispatch, tool.name, strong=True)
        except BaseException:
            self._store.post("DEL", self._key(dispatch))
            raise
        await self._store.call("SET", self._key(dispatch), 1, "EX", seconds + 60)
        kept = FeedbackRecord(dispatch=dispatch, tool=tool.name if tool else "", outcome=request.outcome)
        kept.time.FromMilliseconds(int(self._store.now() * 1000))
        if request.HasField("satisfaction"):
            kept.satisfaction = request.satisfaction
        self._records.add(kept)
        return True

    def _key(self, dispatch: DispatchRecord) -> str:
        return self._store.key("feedback", dispatch.id)

    def _seconds_left(self, dispatch: DispatchRecord) -> int:
        return int(dispatch.start_time.seconds + _FEEDBACK_SECONDS - self._store.now())

    async def _recorded(self, batch: list[Record]) -> None:
        if not self._policies.current.learning or self._store.shedding or len(self._tasks) >= _BATCHES_AT_ONCE:
            return
        if calls := [record for record in batch if isinstance(record, CallRecord) and _teaches(record)]:
            self._tasks.start(self._learn_from(calls[:_CALLS_A_BATCH]))

    async def _learn_from(self, calls: list[CallRecord]) -> None:
        for call in calls:
            dispatch = await self._records.find_dispatch(call.dispatch_id)
            if not dispatch or (dispatch.caller, dispatch.user_id) != (call.caller, call.user_id):
                continue
            # Feedback has the last word.
            if not await self._store.call("EXISTS", self._key(dispatch)):
                await self._teach(dispatch, call.tool, strong=call.write)

    async def _teach(self, dispatch: DispatchRecord, tool: str, strong: bool) -> None:
        if not dispatch.follow_up:
            await self._learning.teach(dispatch.query, tool, dispatch.user_id, strong, dispatch.previous_tool)
        elif dispatch.previous_tool:
            await self._learning.teach_sequence(dispatch.previous_tool, tool, dispatch.user_id)


def _made_by(caller: Caller, dispatch: DispatchRecord) -> bool:
    user = caller.fixed_user
    return dispatch.caller == caller.principal and (user is None or user.id == dispatch.user_id)


def _teaches(call: CallRecord) -> bool:
    """A wrongly chosen write succeeds as well as a right one, so only a person's confirmation is evidence."""
    first_success = call.status == STATUS_OK and not call.replay_of
    return bool(first_success and call.dispatch_id and (not call.write or call.confirmation_id))
