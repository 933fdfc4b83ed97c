"""Runs as a process of its own: keeps Redis running, and stops it when standard input closes.

The server holds the other end of that pipe, so Redis stops even if the server is killed.
"""

import fcntl
import select
import shutil
import subprocess
import sys
from pathlib import Path


def supervise(command: list[str]) -> None:
    with open("lock", "w") as lock:
        # Waits for a killed server's supervisor to finish stopping its Redis.
        fcntl.flock(lock, fcntl.LOCK_EX)
        reported = ""
        while not _server_gone(0):
            with open("redis.log", "w") as log:
                redis = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            while redis.poll() is None:
                if _server_gone(0.2):
                    redis.terminate()
                    try:
                        redis.wait(10)
                    except subprocess.TimeoutExpired:
                        redis.kill()
                    return
            cause = _last_words()
            if cause != reported:
                print(f"The embedded Redis stopped and will be restarted: {cause}", file=sys.stderr, flush=True)
            reported = cause
            _server_gone(0.5)


def _server_gone(wait: float) -> bool:
    return bool(select.select([sys.stdin], [], [], wait)[0])


def _last_words() -> str:
    if shutil.disk_usage(".").free < 1 << 20:
        return f"the disk that holds {Path.cwd()} is full"
    lines = Path("redis.log").read_text(errors="replace").splitlines() or ["it logged nothing"]
    return lines[-1].partition(" # ")[2] or f"see {Path.cwd() / 'redis.log'}"


if __name__ == "__main__":
    supervise(sys.argv[1:])
