"""The hardware and libraries that the figures come from (Linux)."""

import os
import re
from importlib.metadata import version
from pathlib import Path

import psutil

cpu = Path("/proc/cpuinfo").read_text()
name, family, model = (
    re.search(rf"^{key}\s*: (.*)", cpu, re.MULTILINE)[1]
    for key in ("model name", "cpu family", "model")
)
libraries = ", ".join(f"{each} {version(each)}" for each in ("numpy", "numba", "dask"))
print(
    f"Measured on {os.cpu_count()} cores of an {name} (family {family}, model {model}) with "
    f"{'AVX-512' if 'avx512f' in cpu else 'AVX2 and no AVX-512'},\n"
    f"{psutil.virtual_memory().total / 2**30:.0f} GiB of memory, {libraries}."
)
