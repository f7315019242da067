"""What a score comes to, in plain words."""

from dataclasses import dataclass

import numpy as np

from nearkin.reading.words import counted, quoted
from nearkin.report.wording import figure, named, percent, shortened
from nearkin.tables import ClassScores, Outcomes, ValueScores

_FEW_ROWS = 30
_TWO_SIGMA = 1.96


@dataclass(frozen=True)
class Verdict:
    """`sound` says that the model is clearly better than guessing. `tiles` pair a figure with its name."""

    headline: str
    sentences: list[str]
    tiles: list[tuple[str, str]]
    sound: bool


def judge(score: ClassScores | ValueScores | None, outcomes: Outcomes, target: str, rows: str) -> Verdict:
    """`rows` names what was scored, such as "held-out row"."""
    target = shortened(named(target), 60)
    if score is None:
        sentence = "There are too few rows to hold some out, so nothing shows whether its predictions are right."
        return Verdict(f"The model of {target} has no score.", [sentence], [], False)
    scored = counted(score.rows, rows)
    if isinstance(score, ClassScores):
        return _on_classes(score, target, scored)
    return _on_values(score, outcomes, target, scored)


def _on_classes(score: ClassScores, target: str, scored: str) -> Verdict:
    accuracy, guessing = score.accuracy, score.baseline_accuracy
    margin = _TWO_SIGMA * (guessing * (1 - guessing) / score.rows) ** 0.5
    saved = (accuracy - guessing) / (1 - guessing) if accuracy > guessing else 0.0
    sound = accuracy - guessing > margin
    guess = f"Always guessing {quoted([score.baseline_class])} gets {percent(guessing)}"
    sentences = [
        f"{guess}, {_against_guessing(saved, sound, 'mistakes')}.",
        *_on_weak_class(score),
        *_on_few(score.rows),
    ]
    tiles = [(percent(accuracy), "accuracy"), (percent(guessing), "by guessing")]
    tiles.append((percent(score.balanced_accuracy), "balanced accuracy"))
    tiles.append((f"{score.brier:.3f}", "Brier score") if score.auc is None else (f"{score.auc:.3f}", "AUC"))
    return Verdict(f"{target} is predicted correctly for {percent(accuracy)} of {scored}.", sentences, tiles, sound)


def _on_weak_class(score: ClassScores) -> list[str]:
    """Accuracy hides a class that is mostly missed. This is about the positive one, or else the worst found."""
    found = {name: recall for name, recall in score.recall.items() if recall is not None}
    name = score.positive if score.positive in found else min(found, key=found.__getitem__)
    sentence = f"It finds {found[name]:.0%} of the rows that are {quoted([name])}"
    sentence += "" if name == score.positive or len(found) < 2 else ", its weakest class"
    if (precision := score.precision[name]) is None:
        return [f"{sentence}."]
    return [f"{sentence}, and when it says {quoted([name])} it is right {precision:.0%} of the time."]


def _on_values(score: ValueScores, outcomes: Outcomes, target: str, scored: str) -> Verdict:
    saved = 1 - score.rmse / score.baseline_rmse if score.rmse < score.baseline_rmse else 0.0
    sound = saved > 1 / score.rows**0.5  # the size of a chance gain
    guess = f"Always guessing the mean is off by {figure(score.baseline_rmse)}"
    sentences = [f"{guess}, {_against_guessing(saved, sound, 'error')}."]
    if len(misses := np.abs(outcomes.truth - outcomes.predicted)) >= _FEW_ROWS:
        half, most = (figure(miss, 3) for miss in np.quantile(misses, [0.5, 0.9]))
        sentences.append(f"Half of the predictions are within {half} of the truth, and nine in ten within {most}.")
    tiles = [(figure(score.rmse), "typical error (RMSE)"), (figure(score.baseline_rmse), "by guessing")]
    tiles.append((figure(score.mae), "mean absolute error"))
    if score.r2 is not None:
        tiles.append((figure(score.r2, 3), "R squared"))
    if score.coverage is not None:
        sentences.append(f"The 90% intervals held {percent(score.coverage)} of the true values.")
    headline = f"{target} is predicted with a typical error of {figure(score.rmse)} on {scored}."
    return Verdict(headline, sentences + _on_few(score.rows), tiles, sound)


def _against_guessing(saved: float, sound: bool, noun: str) -> str:
    if sound:
        return f"so the model avoids {saved:.0%} of the {noun} of guessing"
    return "and the model's lead is small enough to be luck" if saved else "so the model is no better than guessing"


def _on_few(rows: int) -> list[str]:
    return ["So few rows give only a rough score."] if rows < _FEW_ROWS else []
