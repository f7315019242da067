"""Model files whose checksums are true but whose contents are not what nearkin wrote."""

import copy
import random

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from stress.models import TABLE, kinds

import nearkin
from nearkin import storage
from nearkin.cli import main

JUNK = [None, 0, -1, 0.5, float("nan"), "", "x", True, [], {}, [[]], {"a": 1}]
KINDS = {name: kind for name, kind in kinds().items() if name in ("index", "recommender") or name.startswith("table")}


def contents(name, path):
    KINDS[name].fit().save(path)
    return storage.load(path, lambda saved: saved, name)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value))[:2]:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def with_one_change(saved, chance):
    settings, arrays = copy.deepcopy(saved.settings), dict(saved.arrays)
    if chance.random() < 0.7:
        holder, key = chance.choice(list(places(settings)))
        holder[key] = chance.choice(JUNK)
    else:
        array = arrays[key := chance.choice(list(arrays))]
        arrays[key] = chance.choice([array[:-1], array[None], np.concatenate([array, array]), np.zeros_like(array)])
    return settings, arrays


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", KINDS)
def test_a_changed_setting_or_array_is_refused_or_harmless(name, tmp_path):
    saved, refused = contents(name, path := tmp_path / "model.nearkin"), 0
    for seed in range(60):
        storage.save(path, name, *with_one_change(saved, random.Random(seed)))
        try:
            KINDS[name].ask(nearkin.load(path))
        except nearkin.NearkinError:
            refused += 1
        else:
            assert CliRunner().invoke(main, ["info", str(path)], catch_exceptions=False).exit_code == 0
    assert refused >= 10


@pytest.mark.parametrize(
    "change",
    [
        lambda saved: saved.settings["summary"].update(rows="many"),
        lambda saved: saved.settings["summary"]["columns"][0].update(name="z"),
        lambda saved: saved.settings["summary"]["columns"][0].update(importance=float("nan")),
        lambda saved: saved.settings["summary"]["score"].update(confusion=[]),
        lambda saved: saved.settings["summary"]["score"]["recall"].clear(),
        lambda saved: saved.settings["rows"].update(target=[]),
        lambda saved: saved.settings.update(labels=[0, "1"]),
        lambda saved: saved.arrays["rows/inputs/2/levels"].fill("x"),
        lambda saved: saved.arrays["rows/weights"].fill(1e308),
    ],
)
def test_parts_that_do_not_fit_together_are_refused_on_loading(change, tmp_path):
    path = tmp_path / "model.nearkin"
    nearkin.TableClassifier(3, metric="euclidean").fit(pd.DataFrame(TABLE), [0, 1] * 300).save(path)
    change(saved := storage.load(path, lambda saved: saved, "table classifier"))
    storage.save(path, saved.kind, saved.settings, saved.arrays)
    with pytest.raises(nearkin.ModelFileError, match="damaged"):
        nearkin.load(path)
