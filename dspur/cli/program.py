"""The group of commands, and how any of them ends when it cannot finish."""

import atexit
import gc
import pkgutil
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

import click

import dspur
from dspur.cli import commands
from dspur.cli.flags import as_flag
from dspur.errors import InputError, RunError, redact, spelling

_RESUME = "With --out, the same command carries on from the work that was saved."


@contextmanager
def _ending_on_sigterm() -> Iterator[None]:
    """Unwind as on Ctrl-C, so that checkpoints are written and workers closed."""

    def stop(*_: object) -> None:
        click.echo(f"Terminated. {_RESUME}", err=True)
        sys.exit(128 + signal.SIGTERM)

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


class _Program(click.Group):
    """Names options by their flags, and ends on an expected failure with no traceback."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as a process of its own, where searching imports for garbage is a waste."""
        gc.set_threshold(500_000)
        # After the imports, garbage may hold large arrays, so it is collected sooner.
        gc.callbacks.append(lambda *_: gc.set_threshold(20_000))
        atexit.register(gc.freeze)
        return super().__call__(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> object:
        keywords = spelling.set(partial(as_flag, ctx, spelling.get()))
        try:
            with _ending_on_sigterm():
                return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, RunError, OSError, MemoryError) as error:
            click.echo(f"Error: {redact(str(error) or type(error).__name__)}", err=True)
            sys.exit(2)
        except KeyboardInterrupt:
            click.echo(f"\nInterrupted. {_RESUME}", err=True)
            sys.exit(130)
        finally:
            spelling.reset(keywords)


@click.group(
    cls=_Program,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(dspur.__version__, prog_name="dspur")
def main() -> None:
    """Is my discovery better than chance?

    DESIGN is a matrix of samples and features: a table (CSV, TSV, GCT, Parquet), .npy, Zarr,
    .h5ad, PLINK .bed or .pgen, VCF, BCF, BGEN or VCF Zarr. Several files form one design.
    """


for _module in pkgutil.iter_modules(commands.__path__):
    main.add_command(getattr(import_module(f"{commands.__name__}.{_module.name}"), _module.name))
