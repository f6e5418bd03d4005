"""Measure the tables of a docs page again: python benchmarks/page.py docs/benchmarks.md [NAME ...]

A table stands between `<!-- SCRIPT ARGUMENTS -->` and `<!-- end -->`, and is what that script of
this folder prints. With names, only the tables whose commands hold one of them are measured.
"""

import re
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(r"(?<=<!-- )(\w+\.py[^\n]*) -->\n.*?(?=<!-- end -->)", re.DOTALL)


def main(page, names):
    for command in BLOCK.findall(page.read_text()):
        if names and not any(name in command for name in names):
            continue
        print(command, file=sys.stderr)
        printed = subprocess.check_output(
            [sys.executable, *command.split()], cwd=Path(__file__).parent, text=True
        )
        (block,) = (b[0] for b in BLOCK.finditer(page.read_text()) if b[1] == command)
        page.write_text(page.read_text().replace(block, f"{command} -->\n\n{printed.strip()}\n\n"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
