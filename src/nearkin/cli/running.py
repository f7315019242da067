"""What surrounds every command: progress, a word about compiling, Ctrl-C, and errors without a traceback."""

import gc
import sys
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from typing import Any

import click

from nearkin import progress
from nearkin.cli.interrupts import INTERRUPTED, prompt_interrupts
from nearkin.cli.meter import Meter
from nearkin.cli.terminal import printable, tell
from nearkin.errors import NearkinError

_TABLE_MODULES = ("nearkin.tables", "nearkin.reading.files")


class Command(click.Command):
    """Use as `@click.command(cls=Command)`. `needs` names the heavy modules that it is sure to import."""

    def __init__(self, *given: Any, needs: Sequence[str] = _TABLE_MODULES, **named: Any) -> None:
        super().__init__(*given, **named)
        self._needs = needs

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        try:
            with prompt_interrupts(), Meter() as meter, progress.listening(meter.stage), _announcing_compilation():
                _import_for_good(self._needs)
                return super().invoke(ctx)
        except KeyboardInterrupt:
            tell("Stopped.")
            ctx.exit(INTERRUPTED)
        except NearkinError as error:
            raise click.ClickException(printable(error)) from None
        except MemoryError:
            raise click.ClickException("There is not enough memory. Try fewer rows or columns.") from None
        except BrokenPipeError:
            raise  # as after `| head`, which click ends quietly
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(printable(f"{place}{error.strerror or error}.")) from None


def kernels_are_kept() -> bool:
    """Whether there is a folder that compiled code can be written to."""
    from nearkin.kernels.measuring import copy_lists

    return copy_lists.stats.cache_path is not None


def _import_for_good(modules: Sequence[str]) -> None:
    """The program starts with the collector off. What it has imported by now is never searched for garbage."""
    if not gc.isenabled():
        for module in modules:
            import_module(module)
        gc.freeze()
        gc.enable()


def _announcing_compilation() -> Any:
    from nearkin.kernels.compiling import on_compile

    @cache
    def announce() -> None:
        again = "every time, as no folder can keep the result. Name one in NUMBA_CACHE_DIR"
        when = "only the first time" if kernels_are_kept() else again
        tell(f"Compiling for this machine. This takes some seconds, and happens {when}.")

    return on_compile(announce)
