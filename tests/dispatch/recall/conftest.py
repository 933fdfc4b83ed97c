import contextlib
import uuid

import pytest

from reach_server.dispatch.recall import Recall
from reach_server.settings.encoder import EncoderSettings
from reach_server.settings.redis import RedisSettings
from reach_server.store.store import Store


@pytest.fixture
async def replica(redis_url):
    """Starts a Recall over some tools. All those of one test share their Redis keys."""
    prefix = uuid.uuid4().hex
    async with contextlib.AsyncExitStack() as stack:

        async def start(tools=(), **encoder):
            store = Store(redis_url, RedisSettings(prefix=prefix))
            recall = Recall(EncoderSettings(**encoder), store)
            recall.store = store
            await store.open()
            stack.push_async_callback(store.close)
            recall.changed({tool.name: tool for tool in tools})
            await stack.enter_async_context(recall)
            await recall.settled()
            await store.call("PING")
            return recall

        yield start
