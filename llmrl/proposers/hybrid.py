"""In `proposer=hybrid`, the model says what to move and which way, and TPE finds the numbers.

```json
{"action": "advise", "explanation": "...",
 "moves": [{"raise": "agent.replay"}, {"set": "agent.discount", "to": 0.99}]}
```

`raise` and `lower` mean from a fifth of the way to that end of the scale, up to the end. `set`
means within a tenth of the scale on either side. A `tune` reply is advice to look around its
values.

Advice holds until the next call. Two thirds of the variants follow it, the first wholly and the
others in part, and the rest are plain TPE. The shares swap while plain TPE has the best variant of
the last three cycles, which limits what poor advice costs. With no usable reply, TPE goes on alone.
Each variant records its `author` and the `advice` that it followed.

`hybrid_random` draws its advice at random and gets no diagnosis, so the difference between the two
is the worth of the model and its prompt together.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial

from numpy.random import Generator, default_rng

from llmrl.core.candidates import Proposal
from llmrl.core.codec import decode, encode
from llmrl.core.errors import BadReply, BadValue, NoValidReply, suggest
from llmrl.core.evidence import Evidence
from llmrl.core.knobs import Knob, Value
from llmrl.core.text import shorten, show
from llmrl.llm.conversation import Conversation
from llmrl.llm.interface import Question
from llmrl.llm.parsing import extract_json
from llmrl.proposers.batch import Batch
from llmrl.proposers.briefing import Briefing
from llmrl.proposers.prompting import Form, advice_prompt, in_form, may_stop
from llmrl.proposers.replies import Direction, read_changes, read_header, read_variants
from llmrl.proposers.sampler import Sampler, at_least, fill_at_random, observations, scalar_knobs
from llmrl.proposers.schemas import advice_schema, directions, short_schema
from llmrl.proposers.tpe import TRIES, Estimator

# A direction leaves out this share of the way to the range's end: a small step proves nothing.
_FIRST_STEP = 0.2
# A named value is searched this far to either side, as a share of the knob's scale.
_NEAR = 0.1
_SHAPE = '{"action": "advise", "explanation": "...", "moves": [{"raise": "KNOB"}]}'


@dataclass(frozen=True)
class Move:
    """Look at `knob` from `low` to `high` on its unit scale. For a choice the two are equal."""

    knob: str
    words: str
    low: float
    high: float


@dataclass(frozen=True)
class Advice:
    explanation: str
    moves: tuple[Move, ...]


def random_advice(evidence: Evidence, size: int, rng: Generator) -> Advice:
    """Advice of the model's shape, with the knobs and directions drawn at random."""
    knobs = list(scalar_knobs(evidence.space, evidence.incumbent).values())
    moves = []
    for index in rng.permutation(len(knobs)):
        knob = knobs[index]
        current = evidence.incumbent.values[knob.name]
        targets: list[object] = [Direction(way) for way in directions(knob, current)]
        targets += [choice for choice in knob.choices if choice != current]
        if targets:
            moves.append(_move(knob, current, targets[rng.integers(len(targets))]))
    return Advice("Knobs and directions drawn at random.", tuple(moves[:size]))


def parse_advice(text: str, evidence: Evidence) -> Advice | Proposal:
    """Advice, or a stop. A tuning reply counts as advice to look around its values."""
    reply = extract_json(text)
    action, explanation = read_header(reply, ("advise", "tune", "stop"), _SHAPE)
    if action == "stop":
        return Proposal(stop=True, explanation=explanation)
    entries = read_variants(reply) if action == "tune" else [reply.get("moves") or []]
    knobs = scalar_knobs(evidence.space, evidence.incumbent)
    moves: dict[str, Move] = {}
    try:
        for entry in entries:
            for name, target in read_changes(entry, evidence).items():
                if name not in knobs:
                    raise BadValue(f"{shorten(name, 60)} cannot be moved. {suggest(name, knobs)}")
                move = _move(knobs[name], evidence.incumbent.values[name], target)
                moves[name] = _cover(moves[name], move) if name in moves else move
    except BadValue as error:
        raise BadReply(error.problem) from None
    if not moves:
        raise BadReply(f"Name at least one knob, as in {_SHAPE}.")
    return Advice(explanation, tuple(moves.values()))


def _move(knob: Knob, current: Value, target: object) -> Move:
    if isinstance(target, Direction):
        if target.value not in directions(knob, current):
            raise BadValue(
                f"You cannot {target.value} {knob.name}: it is {show(current)}, and may be "
                f'{knob.range}. Choose another move, or write {{"set": "KNOB", "to": VALUE}}.'
            )
        here, end = knob.to_unit(current), float(target is Direction.HIGHER)
        low, high = sorted((here + _FIRST_STEP * (end - here), end))
        return Move(knob.name, f"{'above' if end else 'below'} {show(current)}", low, high)
    value = knob.check(target)
    unit = knob.to_unit(value)
    if knob.kind == "choice":
        return Move(knob.name, show(value), unit, unit)
    return Move(knob.name, f"near {show(value)}", max(unit - _NEAR, 0.0), min(unit + _NEAR, 1.0))


def _cover(first: Move, second: Move) -> Move:
    """One move for two variants' values. For a choice, the first stands."""
    if first.low == first.high or first.low <= second.low <= second.high <= first.high:
        return first
    words = shorten(f"{first.words} or {second.words}", 80)
    return Move(first.knob, words, min(first.low, second.low), max(first.high, second.high))


@dataclass(frozen=True)
class _Advised(Sampler, ABC):
    """Advice is sought every `every` cycles, and the memo carries it through those between."""

    every: int
    moves: int
    startup: int

    def __post_init__(self) -> None:
        at_least(self, every=1, moves=1, startup=0)

    @property
    @abstractmethod
    def adviser(self) -> str: ...

    @abstractmethod
    def advise(self, evidence: Evidence, rng: Generator) -> Advice | Proposal:
        """New advice, or a stop."""

    def propose(self, evidence: Evidence, n: int, rng: Generator) -> Proposal:
        due = (evidence.cycle - 1) % self.every == 0
        if due or not (evidence.history and "advice" in evidence.history[-1].proposal.memo):
            advice = self.advise(evidence, rng)
            if isinstance(advice, Proposal):
                return advice
        else:
            advice = decode(Advice, evidence.history[-1].proposal.memo["advice"])
        knobs = scalar_knobs(evidence.space, evidence.incumbent)
        moves = [move for move in advice.moves if move.knob in knobs]
        batch = Batch(evidence, n)
        for index in range(_advised_share(evidence, n) if moves else 0):
            # The first follows all of the advice. The rest take parts, in case some is wrong.
            whole = index == 0 and due
            part = [move for move in moves if whole or rng.random() < 0.6]
            part = part or [moves[rng.integers(len(moves))]]
            estimator = Estimator(
                evidence, {m.knob: knobs[m.knob] for m in part}, self.startup, rng
            )
            batch.draw(
                partial(_follow, estimator, part, knobs),
                explanation=advice.explanation,
                author=f"{self.adviser}+tpe",
                advice=", ".join(f"{move.knob} {move.words}" for move in part),
                tries=TRIES,
            )
        Estimator(evidence, knobs, self.startup, rng).fill(batch)
        fill_at_random(batch, evidence, rng, author="tpe")
        return batch.proposal(advice.explanation, {"format": 1, "advice": encode(advice)})


@dataclass(frozen=True)
class RandomHybrid(_Advised):
    """The control that shows what a model's advice adds."""

    @property
    def adviser(self) -> str:
        return "random"

    def advise(self, evidence: Evidence, rng: Generator) -> Advice:
        return random_advice(evidence, self.moves, rng)


@dataclass(frozen=True)
class Hybrid(_Advised):
    """A model advises. If it gives no usable reply, TPE goes on alone until the next question."""

    history: int | None
    llm: Conversation | None = None
    prompt: Form = "auto"
    env_source: bool = False  # the spec holds it

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(self, history=0)

    @property
    def adviser(self) -> str:
        return "llm"

    def calls(self, cycles: int) -> int:
        return math.ceil(cycles / self.every)

    def sample_question(self, evidence: Evidence, n: int) -> Question[Advice | Proposal]:
        return self._question(evidence, default_rng(0))

    def advise(self, evidence: Evidence, rng: Generator) -> Advice | Proposal:
        assert self.llm is not None
        try:
            return self.llm.ask(self._question(evidence, rng))
        except NoValidReply as error:
            return Advice(f"TPE goes on without advice. {error}", ())

    def _question(self, evidence: Evidence, rng: Generator) -> Question[Advice | Proposal]:
        knobs = scalar_knobs(evidence.space, evidence.incumbent)
        guess = Estimator(evidence, knobs, self.startup, rng).best_guess()
        schema = advice_schema(knobs, evidence.incumbent.values, self.moves, may_stop(evidence))
        loose, seed = short_schema(schema, knobs), int(rng.integers(2**31))
        cycles = min(1 if self.history is None else self.history, len(evidence.history))

        def worded(full: bool) -> Question[Advice | Proposal]:
            briefing = Briefing(evidence, self.history) if full else None
            return Question(
                cycle=evidence.cycle,
                render=partial(advice_prompt, evidence, self.moves, guess, briefing),
                history=len(briefing.details) if briefing else cycles,
                parse=partial(parse_advice, evidence=evidence),
                schema=loose if full else schema,
                short_schema=loose,
                seed=seed,
            )

        return in_form(self.prompt, worded)


def _follow(estimator: Estimator, moves: list[Move], knobs: dict[str, Knob]) -> dict[str, Value]:
    values = estimator.suggest({m.knob: (m.low, m.high) for m in moves if m.low < m.high})
    return values | {m.knob: knobs[m.knob].from_unit(m.low) for m in moves if m.low == m.high}


def _advised_share(evidence: Evidence, n: int) -> int:
    """Two thirds of the variants, or one third once TPE alone has done better than the advice."""
    seen = observations(evidence)
    best = {True: -math.inf, False: -math.inf}
    for cycle in evidence.history[-3:]:
        for patch in cycle.proposal.patches:
            found = seen.get(patch.candidate.id)
            if found and found.merit is not None:
                best[bool(patch.advice)] = max(best[bool(patch.advice)], found.merit)
    thirds = 2 if best[True] >= best[False] else 1
    done = n * (evidence.cycle - 1)
    return math.ceil((done + n) * thirds / 3) - math.ceil(done * thirds / 3)
