"""What follows the search: the sealed test, and the ablation that explains its result."""

from llmrl.core.candidates import SALT, Candidate
from llmrl.core.errors import BadValue
from llmrl.core.record import Record
from llmrl.core.space import Space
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
    """Put each changed knob back in turn."""
    spec, best = record.spec, record.incumbent
    reverted: dict[str, Candidate | str] = {}
    for name in best.changes_from(spec.baseline):
        # A knob that new code declared goes back together with that code.
        if name in spec.baseline.values and name != SALT:
            reverted[name] = _revert(space, spec.baseline, best, name)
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


def _revert(space: Space, baseline: Candidate, best: Candidate, name: str) -> Candidate | str:
    """The best candidate with one knob at its baseline value, or why there is none."""
    try:
        return space.candidate({**baseline.values, **best.values, name: baseline.values[name]})
    except BadValue as error:
        return f"cannot go back alone: {error.problem}"
