import re
import shlex
from importlib.resources import files
from pathlib import Path

from click.testing import CliRunner

from nearkin.cli import main

PAGE = (Path(__file__).parents[2] / "README.md").read_text()


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = (files("nearkin") / "data" / "loans.csv").read_text().splitlines(keepends=True)
    Path("loans.csv").write_text("".join(lines[:100]))
    Path("applicants.csv").write_text("".join(lines[:6]))
    for command in re.findall(r"(?m)^nearkin ((?:fit|predict|explain) .*)", PAGE):
        assert CliRunner().invoke(main, shlex.split(command, comments=True), catch_exceptions=False).exit_code == 0
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.S)), names)
    assert len(Path("decisions.csv").read_text().splitlines()) == 6 and names["rows"].tolist() == [[1, 0]]
