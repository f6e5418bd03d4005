"""The `dspur` command. It imports the numerical libraries only once a command needs them."""

from dspur.cli.program import main

__all__ = ["main"]
