import re
from pathlib import Path

import nearkin

PAGE = (Path(__file__).parents[2] / "docs" / "tables.md").read_text()


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.S)), names)
    assert names["model"].summary_.rows == 1098 and nearkin.load("loans.nearkin").summary_.rows == 1000
    assert sum(names["loans"].null_count().row(0)) > 0 == sum(names["filled"].null_count().row(0))
