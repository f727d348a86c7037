"""The variant that leads a search which is still under way."""

from typing import NamedTuple

from llmrl.core.candidates import Candidate
from llmrl.core.record import Record
from llmrl.core.space import Space
from llmrl.core.trials import Measurement, summarize


class Best(NamedTuple):
    candidate: Candidate
    measurement: Measurement | None


def current_best(record: Record) -> Best | None:
    """What would go to the final test now, with what the search saw of it."""
    if record.spec.is_race:
        return _leader(record)
    best = record.incumbent
    for cycle, seen in filter(None, (state.best_seen(record) for state in record.states)):
        if not record.stopped:
            found = record.cycles[cycle - 1]
            index = [patch.candidate for patch in found.proposal.patches].index(seen)
            return Best(seen, found.verdict.variants[index].measurement)
    return Best(best, record.latest.get(best.id)) if best != record.spec.baseline else None


def _leader(record: Record) -> Best | None:
    # These import scipy, which the status of another kind of study can do without.
    from llmrl.search.race.progress import Length
    from llmrl.search.race.schedule import finalist
    from llmrl.search.race.standings import Standings

    spec, race, standings = record.spec, record.race, Standings(record)
    if test := record.pending_test:
        best = test.finalist
    else:
        space = Space(spec.knobs, spec.tune)
        name = finalist(standings.runs((), Length.of(spec, race.runs)), space)
        best = standings.candidate(name) if name else spec.baseline
    return Best(best, summarize(race.outcomes(best))) if best != spec.baseline else None
