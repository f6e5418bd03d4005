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

NAME = "lock"
_BEAT, _EXPIRY = 10, 60  # seconds


class Lease:
    def __init__(self, store: File) -> None:
        self.store, self.file = store, store.child(NAME)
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
        if (holder := self._holder()) is not None:
            if self._alive(holder):
                raise self._taken(holder)
            if self._holder() == holder:
                system.rm_file(self.file.located[1])
        try:
            self._write("xb")
        except FileExistsError:
            raise self._taken(self._holder() or {}) from None
        self.beats.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.ended.set()
        self.beats.join()
        with suppress(OSError, RunError):
            self.check()
            system, path = self.file.located
            system.rm_file(path)

    def check(self) -> None:
        """Stop a writer that slept through its lease before it writes over its successor."""
        if (holder := self._holder() or {}).get("token") != self.me["token"]:
            raise self._taken(holder)

    def _taken(self, holder: dict[str, Any]) -> RunError:
        who = f" (process {holder['pid']} on {holder['host']})" if "pid" in holder else ""
        return RunError(
            f"Another run is writing to {self.store}{who}. If it has died, its lock expires "
            f"within {_EXPIRY} s."
        )

    def _holder(self) -> dict[str, Any] | None:
        system, path = self.file.located
        for _ in range(20):  # a lock that is being written is empty for an instant
            system.invalidate_cache()
            try:
                return dict(json.loads(system.cat_file(path)))
            except FileNotFoundError:
                return None
            except ValueError:
                time.sleep(0.05)
        return {"time": 0}

    def _alive(self, holder: dict[str, Any]) -> bool:
        if holder.get("host") != self.me["host"]:
            return bool(time.time() - holder["time"] < _EXPIRY)
        try:
            process = psutil.Process(holder["pid"])
            same = abs(process.create_time() - holder["born"]) < 2
            return bool(same and process.status() != psutil.STATUS_ZOMBIE)
        except psutil.NoSuchProcess:
            return False

    def _write(self, mode: str) -> None:
        # Writing in place needs no new space, so a full disk does not cost the lease.
        with self.file.open(mode) as stream:
            stream.write(json.dumps({**self.me, "time": int(time.time())}).encode())

    def _beat(self) -> None:
        while not self.ended.wait(_BEAT):
            with suppress(OSError, RunError):
                self.check()
                self._write("r+b" if self.file.local else "wb")
