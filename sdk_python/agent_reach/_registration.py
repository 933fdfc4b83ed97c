"""Register, for any number of tools."""

from collections.abc import Iterator, Sequence

from agent_reach._transport import Transport
from agent_reach.v1.catalog_service_pb2 import RegisterRequest, Registration
from agent_reach.v1.tool_pb2 import ToolDefinition

# Register returns once the tools can be found, and thousands of new ones take minutes to encode on a small machine.
_TIMEOUT = 900.0
_BATCH_TOOLS = 5000
_BATCH_BYTES = 8 * 1024 * 1024


async def register(transport: Transport, tools: Sequence[ToolDefinition], *, resume: bool) -> list[Registration]:
    registrations: list[Registration] = []
    for batch in _batches(tools):
        registrations += (await transport.call(RegisterRequest(tools=batch, resume=resume), _TIMEOUT)).registrations
    return registrations


def _batches(tools: Sequence[ToolDefinition]) -> Iterator[list[ToolDefinition]]:
    batch: list[ToolDefinition] = []
    size = 0
    for tool in tools:
        if batch and (len(batch) == _BATCH_TOOLS or size + tool.ByteSize() > _BATCH_BYTES):
            yield batch
            batch, size = [], 0
        batch.append(tool)
        size += tool.ByteSize()
    if batch:
        yield batch
