"""One writer to a store: a file that its holder keeps fresh, and that expires when it dies."""

import json
import socket
import threading
import time
import uuid
from contextlib import suppress
from typing import Any

import psutil

from dspur.data.files import File
from dspur.errors import RunError

_NAME = "lock"
_BEAT = 10  # seconds
_EXPIRY = 60
Holder = dict[str, Any]


def is_lock(name: str) -> bool:
    return name.replace(".takeover", "") == _NAME


class Lease:
    """The system's own file locks reach neither S3 nor, on many clusters, the next machine."""

    def __init__(self, store: File) -> None:
        self.store = store
        self.file = store.child(_NAME)
        self.me = {
            "token": uuid.uuid4().hex,
            "host": socket.gethostname(),
            "pid": psutil.Process().pid,
            "born": psutil.Process().create_time(),
        }
        self.ended = threading.Event()
        self.beats = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> "Lease":
        system, path = self.store.located
        if self.store.local:
            system.makedirs(path, exist_ok=True)
        self._acquire(self.file)
        self.beats.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.ended.set()
        self.beats.join()
        with suppress(OSError, RunError):
            self.check()
            self.file.remove()

    def check(self) -> None:
        """Stop a writer that slept through its lease before it writes over its successor."""
        if (holder := _holder(self.file) or {}).get("token") != self.me["token"]:
            raise self._taken(holder)

    def _acquire(self, file: File) -> None:
        if (holder := _holder(file)) is not None:
            if self._alive(holder):
                raise self._taken(holder)
            # Of two runs that find the same dead holder, one must not remove the other's new lock.
            takeover = file.renamed("", ".takeover")
            self._acquire(takeover)
            try:
                if _holder(file) == holder:
                    file.remove()
            finally:
                takeover.remove()
        try:
            self._write(file, "xb")
        except FileExistsError:
            raise self._taken(_holder(file) or {}) from None

    def _taken(self, holder: Holder) -> RunError:
        who = f" (process {holder['pid']} on {holder['host']})" if "pid" in holder else ""
        return RunError(
            f"Another run is writing to {self.store}{who}. If it has died, its lock expires "
            f"within {_EXPIRY} s."
        )

    def _alive(self, holder: Holder) -> bool:
        if holder.get("host") != self.me["host"]:
            return bool(time.time() - holder["time"] < _EXPIRY)
        try:
            process = psutil.Process(holder["pid"])
            same = abs(process.create_time() - holder["born"]) < 2
            return bool(same and process.status() != psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return False

    def _write(self, file: File, mode: str) -> None:
        # Writing in place needs no new space, so a full disk does not cost the lease.
        with file.open(mode) as stream:
            stream.write(json.dumps({**self.me, "time": int(time.time())}).encode())

    def _beat(self) -> None:
        while not self.ended.wait(_BEAT):
            with suppress(OSError, RunError):
                self.check()
                self._write(self.file, "r+b" if self.file.local else "wb")


def _holder(file: File) -> Holder | None:
    for _ in range(20):  # a lock that is being written is empty for an instant
        try:
            with file.reaching() as (system, path):
                system.invalidate_cache()
                written = system.cat_file(path)
        except FileNotFoundError:
            return None
        with suppress(ValueError):
            return dict(json.loads(written))
        time.sleep(0.05)
    return {"time": 0}
