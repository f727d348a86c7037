"""What follows the search: the sealed test, and the ablation that explains its result."""

from collections.abc import Mapping

from llmrl.core.candidates import SALT, Candidate
from llmrl.core.diffs import without_each_edit
from llmrl.core.errors import BadValue
from llmrl.core.knobs import Value
from llmrl.core.record import Record
from llmrl.core.space import Space
from llmrl.core.spec import Spec
from llmrl.core.trials import Failure, summarize
from llmrl.core.verdicts import Contribution, Finalist, Interval, SealedTest
from llmrl.search import phrases
from llmrl.search.contest import Measure
from llmrl.search.statistics import compare


def sealed_test(record: Record, measure: Measure) -> SealedTest:
    """Baseline against incumbent, once, on seeds that chose nothing."""
    spec, best, note = record.spec, record.incumbent, ""
    old, new = measure("test", [spec.baseline, best], spec.test_seeds)
    assert not isinstance(old, Failure)  # a failing baseline halts the study
    if isinstance(new, Failure):
        note = f"The incumbent {phrases.failed(new, 'on a test seed')} So the baseline stands."
        best, new = spec.baseline, old
    gain, finalist = compare(new, old, spec.objective).interval(), None
    if gain.mean < 0:
        finalist = Finalist(best, summarize(new), gain)
        best, new, gain = spec.baseline, old, Interval(0.0, 0.0, 0.0)
    drawings = {"baseline": old[0].drawing, "best": new[0].drawing} if old[0].drawing else {}
    sides = summarize(old), summarize(new)
    return SealedTest(len(record.cycles), best.id, *sides, gain, drawings, note, finalist=finalist)


def ablate(record: Record, space: Space, measure: Measure) -> tuple[Contribution, ...]:
    """Put each changed knob, and each edit, back in turn."""
    spec, best = record.spec, record.incumbent
    reverted = reversions(space, spec, best)
    if not reverted or not spec.ablation_seeds:
        return ()
    runnable = [candidate for candidate in reverted.values() if isinstance(candidate, Candidate)]
    candidates = {candidate.id: candidate for candidate in (spec.baseline, best, *runnable)}
    measured = measure("ablation", list(candidates.values()), spec.ablation_seeds)
    samples = dict(zip(candidates, measured, strict=True))

    def contribution(name: str, without: Candidate | str) -> Contribution:
        if isinstance(without, str):
            return Contribution(name, None, note=without)
        full, partial, none = samples[best.id], samples[without.id], samples[spec.baseline.id]
        if isinstance(full, Failure):
            return Contribution(name, None, note=f"the best {phrases.failed(full, 'on a seed')}")
        if isinstance(partial, Failure):
            return Contribution(name, None, note=phrases.failed(partial, "without it"))
        assert not isinstance(none, Failure)
        whole, loss = compare(full, none, spec.objective), compare(full, partial, spec.objective)
        # A share of a gain that these seeds cannot see would be a ratio of noise.
        share = loss.mean / whole.mean if whole.interval().low > 0 else None
        idle = all(a.metrics == b.metrics for a, b in zip(full, partial, strict=True))
        return Contribution(name, loss.interval(), share, "had no effect" if idle else "")

    return tuple(contribution(name, without) for name, without in reverted.items())


def reversions(
    space: Space, spec: Spec, best: Candidate, most: int | None = None
) -> dict[str, Candidate | str]:
    """For each change, the best candidate without it, or why there is none. Edits come first.

    To keep near `most`, a file's edits go back together, and then all the settings do.
    """
    old, changed = spec.baseline.values, best.changes_from(spec.baseline)
    files = [name for name in changed if name in spec.setup.edit]
    # A knob that new code declared goes back together with that code.
    knobs = [name for name in changed if name in old and name not in (SALT, *files)]
    back: dict[str, Mapping[str, Value]] = {}
    for path in files:
        parts = max(most // len(files), 1) if most else None
        texts = without_each_edit(str(old[path]), str(best.values[path]), path, parts)
        back |= {name: {path: text} for name, text in texts.items()}
    if most and len(knobs) > 1 and len(back) + len(knobs) > most:
        back[f"the {len(knobs)} settings"] = {name: old[name] for name in knobs}
    else:
        back |= {name: {name: old[name]} for name in knobs}
    return {name: _revert(space, {**old, **best.values, **own}) for name, own in back.items()}


def _revert(space: Space, values: Mapping[str, Value]) -> Candidate | str:
    try:
        return space.candidate(values)
    except BadValue as error:
        return f"cannot go back alone: {error.problem}"
