"""From the logs of a script to its final metrics and its learning curve.

Files are looked for in the training's folder and below it, and a name may be a folder or hold `*`.
A text file may have 50 MB. Nothing is unpickled: to score a pickle or a model, load it in
`agent.evaluate`. Nested JSON keys are `test.mean` or `test/mean`, and CSV columns match in any
letter case.

A running mean or an evaluation is taken at its last value. Single episodes are averaged over the
last 100: a monitor's rows, a name such as `charts/episodic_return`, or a return in records numbered
`episode` 1, 2, 3. `agent.last` replaces both rules.

The training fails if the final value of the score, the objective or a guardrail is missing, cut
short or not a finite number, or if a later record reports an `error`. Any other metric without a
final value is left out. A training counts as `training.steps`, or as the steps that its log shows
if those are more.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np

from llmrl.core.errors import BadInput, TrialError
from llmrl.core.text import count, shorten
from llmrl.core.trials import CURVE_SLICES, Outcome, Setup
from llmrl.storage.tables import LARGEST
from llmrl.trainers.script import zoo
from llmrl.trainers.script.logs import READERS, read_logs
from llmrl.trainers.script.option import Script
from llmrl.trainers.script.series import (
    Log,
    Point,
    Series,
    is_of_episodes,
    is_summary,
    with_total_steps,
)

_EPISODES = 100  # as in Stable-Baselines3's own logs
_LISTED = 4
_PLACES = {
    "stdout": "what is printed",
    "stderr": "what is printed to stderr",
    "monitor": "*monitor.csv",
    "tensorboard": "TensorBoard's events",
}


def outcome(setup: Setup, script: Script, folder: Path) -> Outcome:
    """What a script that has ended left in `folder`. Raises `TrialError` if it has no final score.

    A metric that the study does not need is left out if it has no final value.
    """
    names = {"score": script.score_name, **script.metrics}
    try:
        log, files = read_logs(
            folder, script.results_pattern, [*names.values()], expression=script.regex
        )
        finals = _finals(log, names, script.last, {"score", *setup.needed_metrics})
    except BadInput as error:
        whose = "With agent.evaluate, the results are the evaluation's. " * bool(script.evaluate)
        raise TrialError("output", whose + " ".join(str(error).splitlines())) from None
    sign, scores = script.score_sign, log.series[names["score"]]
    finals["score"] *= sign
    planned = script.zoo and zoo.trained_steps(script.zoo, script.settings)
    # A log may stop short of the last step, so it can only show that there were more.
    steps = max(planned or setup.training.steps or 0, 0 if script.evaluate else log.steps)
    return Outcome(
        finals,
        steps,
        () if script.evaluate else sliced([sign * value for _, value in scores.points]),
        training_reward=finals["score"],
        source=f"{names['score']} in {_listed(files)}: {_taken(scores, script.last)}"
        + f"; {scores.note}" * bool(scores.note),
    )


def curve_so_far(
    script: Script, folder: Path, is_old: Callable[[Path], bool] = lambda _: False
) -> list[Point]:
    """The scores that a script has logged in `folder`, which it may still be writing.

    Higher is better, and NaN is kept. Steps go on counting across phases, and are None if the log
    has none. It is empty while nothing can be read.
    """
    name = script.score_name
    try:
        log, _ = read_logs(folder, script.results_pattern, [name], True, is_old, script.regex)
    except (BadInput, OSError):
        return []
    points = log.series[name].points if name in log.series else []
    return [Point(step, script.score_sign * value) for step, value in with_total_steps(points)]


def score_rule(script: Script) -> str:
    """Which file and which values will make the score, as far as the settings tell."""
    name, results = script.score_name, script.results_pattern
    if script.last:
        taken = f"the mean of its last {script.last:,} values"
        taken = taken if script.last > 1 else "its last value"
    elif results == "monitor" or results.endswith("monitor.csv"):
        taken = f"the mean of the last {_EPISODES} episodes"
    elif results.endswith("evaluations.npz"):
        taken = "the mean of the last evaluation's episodes"
    elif is_of_episodes(name) and not is_summary(name):
        taken = f"the mean of its last {_EPISODES} values, one for each episode"
    elif is_of_episodes(name, numbered=True):
        taken = f"its last value, or the mean of the last {_EPISODES} if each is one episode's"
    else:
        taken = "its last value"
    whose = " by agent.evaluate" * bool(script.evaluate)
    minus = "minus " * (script.score_sign < 0)
    return f"{minus}{name} in {_PLACES.get(results, results)}{whose}: {taken}"


def _finals(
    log: Log, names: Mapping[str, str], last: int | None, needed: set[str]
) -> dict[str, float]:
    finals = {}
    for ours, theirs in names.items():
        if (series := log.series.get(theirs)) is None:  # most likely misspelt
            setting = "agent.score" if ours == "score" else "agent.metrics"
            known = shorten(", ".join(log.names), 400) or "no numbers"
            raise BadInput(
                f"The results have no {theirs}. They have {known}.\n"
                f"Check {setting}. For a line of text in another form, set agent.regex."
            )
        scores = log.series[names["score"]]
        if scores.episodes and not is_summary(theirs):
            # What is logged once with each episode's score is that episode's too.
            beside = [step for step, _ in series.points] == [step for step, _ in scores.points]
            series = replace(series, episodes=series.episodes or beside)
        try:
            finals[ours] = _final(theirs, series, last)
        except (BadInput, TrialError):
            if ours in needed:
                raise
    return finals


def _final(name: str, series: Series, last: int | None) -> float:
    if series.missing:
        raise BadInput(
            f"The final {name} is missing: {series.missing}.\n"
            "An earlier value cannot stand in for it, so log it when training ends."
        )
    values = [value for _, value in series.points[-_window(series, last) :]]
    if not abs(mean := sum(values) / len(values)) < LARGEST:
        raise TrialError("not_finite", f"The final {name} is NaN, null or infinite.")
    return mean


def _window(series: Series, last: int | None) -> int:
    return min(last or (_EPISODES if series.episodes else 1), len(series.points))


def _taken(series: Series, last: int | None) -> str:
    window, total = _window(series, last), len(series.points)
    whole = count(total, "episode" if series.episodes else "value")
    if total == 1:
        return "its only value"
    if window == 1:
        return f"the last of {whole}"
    return f"the mean of {'all' if window == total else f'the last {window:,} of'} {whole}"


def _listed(files: Sequence[PurePath]) -> str:
    """A file of events has the time and the host in its name, so its folder stands for it."""
    events = READERS["tensorboard"].pattern
    names = [*dict.fromkeys(str(f.with_name(events) if f.match(events) else f) for f in files)]
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more


def sliced(values: Sequence[float]) -> tuple[float, ...]:
    """Values that are not finite are left out, as a mean of no episodes yet often is."""
    scores = np.array([value for value in values if abs(value) < LARGEST])
    if len(scores) < 2:
        return ()
    if len(scores) >= CURVE_SLICES:
        return tuple(float(part.mean()) for part in np.array_split(scores, CURVE_SLICES))
    places = np.linspace(0, len(scores) - 1, CURVE_SLICES)
    return tuple(np.interp(places, range(len(scores)), scores).tolist())
