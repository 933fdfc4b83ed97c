"""A running conformance program, spoken to in lines of JSON."""

import json
import os
import queue
import subprocess
import threading

PATIENCE = 60
# The first integer that a float cannot hold.
BIG = 9007199254740993
UNICODE = '快递 📦 e\u0301 \u2028 <a href="x">&\\ \x00 \U0010ffff'


def environment(**variables):
    return os.environ | {f"REACH_{name.upper()}": str(value) for name, value in variables.items()}


class Inbox:
    """Messages that arrive on one thread and are picked out, in any order, on another."""

    def __init__(self):
        self._arriving = queue.SimpleQueue()
        self._skipped = []
        self.put = self._arriving.put

    def take(self, fits=lambda _: True):
        for index, message in enumerate(self._skipped):
            if fits(message):
                return self._skipped.pop(index)
        while True:
            try:
                message = self._arriving.get(timeout=PATIENCE)
            except queue.Empty:
                raise AssertionError(f"nothing that fits came, only {self._skipped!r:.2000}") from None
            assert message is not EOFError, f"the other side ended, after {self._skipped!r:.2000}"
            if fits(message):
                return message
            self._skipped.append(message)


class Program:
    def __init__(self, command, **variables):
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment(**variables))
        self.lines = []
        self._inbox = Inbox()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.lines.append(json.loads(line))
            self._inbox.put(self.lines[-1])
        self._inbox.put(EOFError)

    def tell(self, value):
        self.process.stdin.write(json.dumps(value).encode() + b"\n")
        self.process.stdin.flush()

    def hear(self, **fields):
        """The next line that has these fields."""
        return self._inbox.take(lambda line: fields.items() <= line.items())

    def ask(self, op, **fields):
        self.tell({"op": op, **fields})
        return self.hear()

    def runs(self, tag):
        """How often a host has started a tool for this tag, once it has at all."""
        self.hear(event="started", tag=tag)
        return self.started().count(tag)

    def started(self):
        return [line["tag"] for line in self.lines if line.get("event") == "started"]

    def exit_code(self):
        self._reader.join(PATIENCE)
        return self.process.wait(PATIENCE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self._reader.join()
        self.process.__exit__(None, None, None)
