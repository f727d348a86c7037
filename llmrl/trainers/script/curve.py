"""Which series is a script's learning curve, where its score may be one final value.

By default it is the score's own series. With `agent.evaluate` it is the training's return, from its
monitor files, else what it prints, else TensorBoard; `agent.curve=null` then gives none. `{results:
..., score: ...}` names a series, and may have a `regex`. A curve need not be in the score's units
and never enters a claim, and a missing one fails no training.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

from llmrl.core.errors import BadInput
from llmrl.execution.trial_folders import EVALUATION
from llmrl.trainers.script.logged import logged_series
from llmrl.trainers.script.logs import read_logs
from llmrl.trainers.script.option import Script
from llmrl.trainers.script.results import curve_so_far
from llmrl.trainers.script.series import is_evaluation, return_likelihood

# In the order in which a training's returns reach them, so that every run settles on the same one.
_USUAL = ("monitor", "stdout", "tensorboard")


def curve_source(script: Script, is_old: Callable[[Path], bool], *folders: Path) -> Script | None:
    """The script, with the curve as its `results` and `score`. None while none is found."""
    if named := script.named_curve:
        return named
    if not script.evaluate:
        return script
    if script.curve is None:
        return None
    for results, folder in product(_USUAL, folders):
        with suppress(BadInput, OSError):
            series = read_logs(folder, results, (), True, is_old)[0].series
            names = [n for n in series if len(series[n].points) > 1 and not is_evaluation(n)]
            if name := max(filter(return_likelihood, names), key=return_likelihood, default=None):
                return replace(script, results=results, score=name, regex=None)
    return script if any(curve_so_far(script, each, is_old)[1:] for each in folders) else None


def possible_curves(script: Script, folder: Path) -> list[dict[str, str]]:
    """Each `agent.curve` that a finished trial's logs allow, the likeliest first."""
    found = [
        each
        for each in logged_series(folder, not_the_trainings(script, folder))
        if len(each.points) > 1 and return_likelihood(each.name)
    ]
    # A training's own return comes more often than an evaluation, and a file's is not rounded.
    found.sort(
        key=lambda each: (
            return_likelihood(each.name)[0],
            not (is_evaluation(each.name) or is_evaluation(each.results)),
            each.results != "stdout",
            return_likelihood(each.name),
        ),
        reverse=True,
    )
    return [{"results": each.results, "score": each.name} for each in found]


def not_the_trainings(script: Script, folder: Path) -> Callable[[Path], bool]:
    """Edited code could leave a link to any file of the user's, or a pipe that never ends."""
    evaluation = folder / EVALUATION if script.evaluate else None
    return lambda path: path.is_symlink() or not path.is_file() or evaluation in path.parents
