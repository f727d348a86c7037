"""What a policy search adds to the journal and the record."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from llmrl.core.candidates import Candidate
from llmrl.core.codec import encode
from llmrl.core.events import Event, Judged
from llmrl.core.evidence import Evidence
from llmrl.core.record import Record, State
from llmrl.core.trials import Measurement
from llmrl.core.verdicts import Interval, VerdictKind
from llmrl.presets.policy_search.preset import Screens


@dataclass(frozen=True)
class Confirmation:
    """A periodic gate's trial of variant `index` of an earlier `cycle`, on fresh paired seeds.

    `final` marks the one before a sealed test. `rollback` is as in a verdict.
    """

    after_cycle: int
    cycle: int
    index: int
    final: bool
    kind: VerdictKind
    reason: str
    gain: Interval | None = None
    confirmed: Measurement | None = None
    rollback: bool = False


@dataclass(frozen=True)
class WarmedUp(Event):
    """Random candidates, each with its objective on one seed, for the first prompt to show."""

    scores: tuple[tuple[Candidate, float], ...]


@dataclass(frozen=True)
class Confirmed(Event):
    confirmation: Confirmation


@dataclass(frozen=True)
class Commented(Event):
    """What the user said on watching a candidate. `text` is empty if they passed."""

    after_cycle: int
    candidate: Candidate
    text: str


@dataclass
class ScreensState(State):
    """`leader` is the cycle and index of the best variant that the periodic gate has seen.

    `recommended` is the cycle that a sampler last put forward in its place.
    """

    warmup: tuple[tuple[Candidate, float], ...] | None = None
    leader: tuple[int, int] | None = None
    recommended: int | None = None
    confirmations: tuple[Confirmation, ...] = ()
    comments: tuple[Commented, ...] = ()

    own_events = (WarmedUp, Confirmed, Commented)

    def apply(self, event: Event, record: Record) -> None:
        match event:
            case WarmedUp(scores):
                self.warmup, record.results = scores, {}
            case Judged(cycle, verdict):
                if verdict.leader is not None:
                    self.leader = (cycle, verdict.leader)
                self.recommended = record.cycles[-1].proposal.recommended or self.recommended
            case Confirmed(found):
                self.confirmations += (found,)
                _revise(record, found)
            case Commented():
                self.comments += (event,)

    def inform(self, evidence: Evidence, record: Record) -> Evidence:
        return replace(evidence, extras=(*evidence.extras, self))

    def best_seen(self, record: Record) -> tuple[int, Candidate] | None:
        return (self.leader[0], record.variant(*self.leader)) if self.leader else None

    def best_screen(self, record: Record) -> tuple[Candidate, Measurement]:
        """The leader with its screen, or else the baseline. Its figure is biased upward."""
        if self.leader is None:
            assert record.baseline_measurement is not None
            return record.spec.baseline, record.baseline_measurement
        number, index = self.leader
        measurement = record.cycles[number - 1].verdict.variants[index].measurement
        assert measurement is not None
        return record.variant(number, index), measurement

    def summary(self, record: Record) -> dict[str, Any]:
        """The best seen was picked for being high, so it is no claim."""
        if not Screens.of(record.spec.setup).periodic:
            return {}
        candidate, found = self.best_screen(record)
        return {
            "best_seen": {
                **encode(candidate),
                "id": candidate.id,
                "cycle": self.leader[0] if self.leader else 0,
                "seeds": found.seeds,
                "screen": found.metrics,
            },
            "search_episodes": record.episodes,
            "confirmations": [
                {
                    "after_cycle": each.after_cycle,
                    "cycle": each.cycle,
                    "id": record.variant(each.cycle, each.index).id,
                    "author": record.cycles[each.cycle - 1].proposal.patches[each.index].author,
                    "verdict": each.kind,
                    "reason": each.reason,
                    "gain": asdict(each.gain) if each.gain else None,
                }
                for each in self.confirmations
            ],
            "comments": [
                {"after_cycle": said.after_cycle, "id": said.candidate.id, "text": said.text}
                for said in self.comments
                if said.text
            ],
        }


def _revise(record: Record, found: Confirmation) -> None:
    """The confirmation becomes the verdict of the cycle that its nominee came from."""
    if record.proposal is None:  # a screen that a cap cut short may yet go on
        record.results = {}
    if found.rollback:
        record.accepted.pop()
        return
    if found.kind == "accepted":
        record.accept(record.variant(found.cycle, found.index), found.confirmed)
    cycle = record.cycles[found.cycle - 1]
    entries = list(cycle.verdict.variants)
    entries[found.index] = replace(entries[found.index], verdict=found.kind, reason=found.reason)
    verdict = replace(
        cycle.verdict,
        kind=found.kind,
        reason=found.reason,
        variants=tuple(entries),
        nominee=found.index,
        gain=record.possible(found.gain, found.confirmed),
        confirmed=found.confirmed,
    )
    record.cycles[found.cycle - 1] = replace(cycle, verdict=verdict)
