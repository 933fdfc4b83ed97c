import asyncio
import random

from reach_server.store import mirror
from reach_server.store.mirror import Mirror


class Copy:
    def __init__(self, store):
        self.rows, self.applied = {}, 0
        self.mirror = Mirror(store, "state")
        self.table = self.mirror.table("t", self.apply)

    def apply(self, rows):
        self.applied += len(rows)
        self.rows = {name: value for name, value in (self.rows | rows).items() if value is not None}


async def test_copies_agree_after_any_sequence_of_changes(store):
    chance, truth, copies = random.Random(7), {}, [Copy(store) for _ in range(3)]
    for step in range(200):
        names = [f"n:{chance.randrange(400)}" for _ in range(chance.choice([1, 3, 250]))]
        rows = {name: chance.choice([None, str(step).encode()]) for name in names}
        await chance.choice(copies[:2]).table.put(rows)
        truth |= rows
    for copy in [*copies, Copy(store)]:
        await copy.mirror.catch_up()
        assert copy.rows == {name: value for name, value in truth.items() if value}


async def test_concurrent_changes_lose_no_update(store):
    async def add_one(copy):
        await copy.table.change(lambda: {"count": str(int(copy.rows.get("count", 0)) + 1).encode()})

    copies = [Copy(store) for _ in range(4)]
    await asyncio.gather(*(add_one(copy) for copy in copies * 10))
    await copies[0].mirror.catch_up()
    assert copies[0].rows == {"count": b"40"}


async def test_a_copy_older_than_the_remembered_deletions_starts_again(store):
    writer, sleeper = Copy(store), Copy(store)
    await writer.table.put({"kept": b"1", "dropped": b"1"})
    await sleeper.mirror.catch_up()
    await writer.table.put({"dropped": None})
    await writer.table.put({str(number): None for number in range(mirror._TOMBSTONES)})
    await sleeper.mirror.catch_up()
    assert (sleeper.rows, sleeper.applied) == ({"kept": b"1"}, 3)
