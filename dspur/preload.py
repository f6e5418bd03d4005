"""A Dask preload that keeps one closed TLS connection from breaking another.

Python 3.13 leaves a failed system call in OpenSSL's error queue, which a thread's connections
share, and blames the next one that has nothing to read (python/cpython#148594). A scheduler then
drops a healthy worker or client when some other peer hangs up. Importing this module is the cure.
"""

import ssl
from contextlib import suppress

from tornado.iostream import IOStream, SSLIOStream

_SPARE = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _close(self: IOStream) -> None:
    IOStream.close_fd(self)
    with suppress(ssl.SSLError):
        _SPARE.set_ciphers("no such cipher")  # Python empties the queue when this fails


SSLIOStream.close_fd = _close  # type: ignore[method-assign]
