"""Telling a script that ignores its seed from one whose score is at its floor or ceiling."""

from collections.abc import Iterable, Sequence

from llmrl.core.errors import SeedIgnored
from llmrl.core.record import Record
from llmrl.core.spec import Spec
from llmrl.core.trials import Failure, Measurement, summarize
from llmrl.search.contest import Sample

_FEWEST_SEEDS = 3  # two equal runs can be chance
_ROUNDING = 1e-12


def refuse_repeated_runs(record: Record, samples: Sequence[Sample]) -> None:
    """Raises `SeedIgnored` if these samples, with the study's earlier ones, are one run each."""
    if record.spec.setup.is_script:
        new = [summarize(sample) for sample in samples if not isinstance(sample, Failure)]
        refuse_one_run(record.spec, [*_earlier(record), *new])


def refuse_one_run(spec: Spec, measurements: Sequence[Measurement]) -> None:
    if spec.setup.agent.get("deterministic"):
        return
    if repeated := _repeated(measurements, {"score", spec.objective.metric}):
        fix = "Make the script use its seed"
        if not spec.setup.agent["seeded"]:
            fix = "It draws no seed of its own: pass it {seed} in place of agent.seeded=false"
        raise SeedIgnored(
            f"{repeated.seeds} seeds gave the script the very same run, with a score of "
            f"{repeated.metrics['score']:.6g}. One run repeated is not evidence, so nothing is "
            f"claimed.\n{fix}, and start a new study. If the task has no "
            "randomness at all, add agent.deterministic=true."
        )


def _earlier(record: Record) -> Iterable[Measurement]:
    screens = (entry.measurement for cycle in record.cycles for entry in cycle.verdict.variants)
    return filter(None, (record.baseline_measurement, *record.latest.values(), *screens))


def _repeated(measurements: Sequence[Measurement], metrics: set[str]) -> Measurement | None:
    same = [each for each in measurements if not _varies(each, metrics)]
    telling = [each for each in same if each.seeds >= _FEWEST_SEEDS]
    if learning := [each for each in telling if len(set(each.curve)) > 2]:
        return learning[-1]
    if len(same) < len(measurements) or not telling:
        return None
    # No seed has made a difference yet. A floor and a ceiling explain two round scores.
    scores = {float(f"{each.metrics['score']:.6g}") for each in telling}
    digits = 3 if len(scores) == 1 else 2
    is_round = all(float(f"{score:.{digits}g}") == score for score in scores)
    return None if is_round and len(scores) <= 2 else telling[-1]


def _varies(found: Measurement, metrics: set[str]) -> bool:
    pairs = [(found.spread.get(name, 0.0), found.metrics.get(name, 0.0)) for name in metrics]
    pairs += zip(found.curve_spread, found.curve, strict=True)
    return any(spread > _ROUNDING * abs(mean) for spread, mean in pairs)
