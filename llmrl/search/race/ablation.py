"""Which edit mattered, on the few trainings that a race keeps for that.

A race of 30 trainings or more keeps about a tenth of them, and spends them only on a gain that is
shown. At 40 that pays for two changes: edits come first, and neighbours are undone together.
`ablation_seeds=0` gives those trainings to the search.
"""

from collections.abc import Sequence

from llmrl.core.candidates import Candidate
from llmrl.core.record import Record
from llmrl.core.space import Space
from llmrl.core.trials import Failure, Outcome
from llmrl.core.verdicts import ONLY_CHANGE, Contribution
from llmrl.search import phrases
from llmrl.search.contest import Measure
from llmrl.search.race.budget import ablation_trainings
from llmrl.search.race.sealed import compare
from llmrl.search.sealed import reversions

_NO_ROOM = "not measured: the budget kept too few trainings for the ablation"


def ablate_edits(record: Record, space: Space, measure: Measure) -> tuple[Contribution, ...]:
    """The best's own runs are the sealed test's, so only what is put back has to be trained."""
    spec, best, test = record.spec, record.incumbent, record.tests[-1]
    room = ablation_trainings(spec) // spec.ablation_seeds if spec.ablation_seeds else 0
    reverted = reversions(space, spec, best, most=max(room, 1))
    if test.gain.low <= 0 or not (room or len(reverted) == 1):
        return ()
    others = [c for c in reverted.values() if isinstance(c, Candidate) and c != spec.baseline]
    samples = measure("ablation", others[:room], spec.ablation_seeds) if others[:room] else []
    measured = {candidate.id: sample for candidate, sample in zip(others, samples, strict=False)}
    sealed = [run for run in record.race.runs if run.sealed and run.round == len(record.tests) - 1]
    full = [run.outcome for run in sealed if run.outcome and run.candidate.id == best.id]

    def scores(outcomes: Sequence[Outcome]) -> list[float]:
        return [spec.objective.sign * each.metrics[spec.objective.metric] for each in outcomes]

    def contribution(name: str, without: Candidate | str) -> Contribution:
        if isinstance(without, str):
            return Contribution(name, None, note=without)
        if without == spec.baseline:
            return Contribution(name, test.gain, 1.0, ONLY_CHANGE)
        if (sample := measured.get(without.id)) is None:
            return Contribution(name, None, note=_NO_ROOM)
        if isinstance(sample, Failure):
            return Contribution(name, None, note=phrases.failed(sample, "without it"))
        loss = compare(scores(full), scores(sample)).gain
        return Contribution(name, loss, loss.mean / test.gain.mean)

    return tuple(contribution(name, without) for name, without in reverted.items())
