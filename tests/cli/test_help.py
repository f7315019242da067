import re
import shlex
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from nearkin.cli import main, meter

DOCS = Path(__file__).parents[2] / "docs"
COMMANDS = {name: main.get_command(None, name) for name in main.list_commands(None)}


def imported_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "nearkin", *arguments]
    return set(re.findall(r"\| +(\w+)", subprocess.run(command, capture_output=True, text=True, check=True).stderr))


def test_help_imports_nothing_heavy():
    assert not imported_by("--help") & {"numpy", "numba", "polars", "narwhals", "rich"}


def test_predicting_imports_only_what_it_needs(run):
    assert not imported_by("predict", "pets.nearkin", "new.csv") & {"sklearn", "pandas", "plotly", "clevercsv"}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_examples_that_parse(name):
    examples = re.findall(rf"^ *nearkin {name} (.*)", COMMANDS[name].help, re.MULTILINE)
    assert examples
    for example in examples:
        COMMANDS[name].make_context(name, shlex.split(example, comments=True))


def test_the_manual_names_only_real_options():
    known = {flag for command in COMMANDS.values() for option in command.params for flag in option.opts}
    text = (DOCS / "command-line.md").read_text() + (DOCS / "files.md").read_text()
    assert set(re.findall(r"(?<![-\w])--[a-z][-a-z]*", text)) - {"--help"} <= known


def test_the_commands_in_the_manual_run(run):
    header, *rows = (files("nearkin") / "data" / "loans.csv").read_text().splitlines()
    for name, part in {"loans": rows[:300], "applicants": rows[300:305], "last_quarter": rows[305:350]}.items():
        Path(f"{name}.csv").write_text("\n".join([header, *part]))
    for name in ("vectors", "new"):
        np.save(name, np.random.default_rng(0).normal(size=(20, 3)))
    commands = re.findall(r"^nearkin (.*)", (DOCS / "command-line.md").read_text(), re.MULTILINE)
    assert len(commands) > 10
    for command in commands:
        run(*shlex.split(command, comments=True))


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_goes_to_standard_error(monkeypatch, capsys, terminal):
    monkeypatch.setattr(meter, "_SECONDS_BEFORE_SHOWING", -1)
    monkeypatch.setattr(meter, "_SECONDS_BETWEEN_LINES", -1)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    with meter.Meter() as shown, shown.stage("Learning", 4) as advance:
        advance(1)
    out, err = capsys.readouterr()
    assert not out and "Learning" in err and "25%" in err


def test_compiling_is_announced_once(capsys):
    import numba

    from nearkin.cli.running import Command

    def compile_two():
        for function in (lambda: 1, lambda: 2):
            numba.njit(function)()

    Command("compile", callback=compile_two).main([], standalone_mode=False)
    assert capsys.readouterr().err.count("Compiling") == 1


def test_garbage_is_collected_while_a_command_works(run):
    script = """
import gc, sys
from nearkin import __main__, storage
load = storage.load
storage.load = lambda *given: print("collecting:", gc.isenabled(), file=sys.stderr) or load(*given)
sys.argv[1:] = ["info", "pets.nearkin"]
__main__.run()"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "collecting: True" in done.stderr
