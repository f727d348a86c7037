"""Asking a model, or the person at the terminal, which of two trajectories does a task better.

Of the phrases in which two trajectories differ, a model sees the `language.clauses_shown` on each
side that are nearest to the sentence. The default model is close to guessing when shown more than
one. It is asked in both orders, so a comparison takes two calls, or none if the question has come
up before. The local model's log-odds are added over both, and under 0.5 is a tie. For any other
model, answers that contradict each other are a tie. If a cap stops the questions, the study goes on
with what it has.

A person sees both trajectories whole. Each answer is saved at once, so `llmrl resume` goes on from
it.
"""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from llmrl.core.errors import BadReply, Halt, NoValidReply
from llmrl.core.text import printable
from llmrl.core.watcher import Watcher
from llmrl.llm.conversation import Conversation
from llmrl.llm.interface import Message, Question
from llmrl.llm.parsing import extract_json
from llmrl.presets.language.clips import contrast
from llmrl.presets.language.encoder import DEFAULT_ENCODER, encoder
from llmrl.presets.language.preset import Clip, Comparison, Preferred
from llmrl.prompts import render

# Takes the comparison's number from 0, the task and two clips. None means that no more will come.
Labeller = Callable[[int, str, Clip, Clip], Comparison | None]

_ATTEMPTS = 3
_EXAMPLES = (
    ("Park the car near the door and do not crash.", "the car crashes",
     "the car is near the door", "B"),
    ("Fly high.", "the drone is high", "the drone is low", "A"),
    ("Break the vase.", "the vase is broken", "the vase is whole", "A"),
    ("Stay in the kitchen.", "the robot is in the garden", "the robot is in the kitchen", "B"),
)  # fmt: skip
_NOTHING = "nothing more"
_SUREST = 0.999  # and how sure a model is taken to be if it does not say
_TIE = 0.5  # in log-odds, summed over both orders
_FLIPPED: dict[Preferred, Preferred] = {"a": "b", "b": "a"}
_KEYS: dict[str, Preferred] = {"a": "a", "b": "b", "t": "tie", "s": "skipped"}


def comparison_question(key: int, task: str, a: str, b: str) -> Question[int]:
    """Its answer is 1 if the first is better, -1 if the second is, and 0 for a tie.

    The reply names the outcome: between letters, a small model barely leans either way.
    """
    a, b = a or _NOTHING, b or _NOTHING
    turns = [Message("system", render("compare_system"))]
    for example, first, second, better in _EXAMPLES:
        turns.append(Message("user", render("compare", task=example, a=first, b=second)))
        turns.append(
            Message("assistant", json.dumps({"better": first if better == "A" else second}))
        )
    turns.append(Message("user", render("compare", task=task, a=a, b=b)))
    worth = {"a": 1, "b": -1, "tie": 0, a.lower(): 1, b.lower(): -1}
    schema = {
        "type": "object",
        "properties": {"better": {"type": "string", "enum": [a, b, "tie"]}},
        "required": ["better"],
        "additionalProperties": False,
    }

    def parse(reply: str) -> int:
        better = str(extract_json(reply).get("better")).strip(" .").lower()
        if better not in worth:
            raise BadReply('Reply {"better": "A"}, {"better": "B"} or {"better": "tie"}.')
        return worth[better]

    return Question(key, lambda _: tuple(turns), 0, parse, schema, -key, attempts=_ATTEMPTS)


@dataclass(frozen=True)
class ModelLabeller:
    """Asks in both orders and adds the log-odds, so that a liking for one place cancels out.

    A small model is misled by more than a clause a side, so it is `shown` only so many: those that
    the encoder finds nearest to the task. A question that is among the `earlier` comparisons is not
    asked again. On the tape, these questions count down from cycle -1.
    """

    conversation: Conversation
    model: str
    shown: int | None = None
    encoder_name: str = DEFAULT_ENCODER
    earlier: Callable[[], Sequence[Comparison]] = tuple

    def __call__(self, number: int, task: str, a: Clip, b: Clip) -> Comparison:
        sides, key = self._sides(task, a, b), -2 * number - 1
        for old in self.earlier():
            if sorted(theirs := self._sides(task, old.a, old.b)) == sorted(sides):
                flipped = _FLIPPED.get(old.preferred, old.preferred)
                return Comparison(
                    task, a, b, old.preferred if theirs == sides else flipped, self.model
                )
        try:
            lead = self._lean(key, task, *sides) - self._lean(key - 1, task, *sides[::-1])
        except NoValidReply:
            return Comparison(task, a, b, "skipped", self.model)
        return Comparison(
            task, a, b, "a" if lead > _TIE else "b" if lead < -_TIE else "tie", self.model
        )

    def _sides(self, task: str, a: Clip, b: Clip) -> tuple[str, str]:
        def nearest(clauses: list[str]) -> list[str]:
            if self.shown is None or len(clauses) <= self.shown:
                return clauses
            read = encoder(self.encoder_name).embed
            nearness = (read(clauses) @ read([task])[0]).round(4)
            return [clauses[place] for place in (-nearness).argsort(kind="stable")[: self.shown]]

        return contrast(a, b, nearest), contrast(b, a, nearest)

    def _lean(self, key: int, task: str, first: str, second: str) -> float:
        """The log-odds that the first is better."""
        answer = self.conversation.ask(comparison_question(key, task, first, second), quiet=True)
        chance = self.conversation.chance(key)
        sure = _SUREST if chance is None else min(max(chance, 1 - _SUREST), _SUREST)
        return answer * math.log(sure / (1 - sure))


@dataclass(frozen=True)
class PersonLabeller:
    """Each clip is shown whole, with a star on what the other lacks."""

    watcher: Watcher
    total: int

    def __call__(self, number: int, task: str, a: Clip, b: Clip) -> Comparison | None:
        self.watcher.progress("")
        lines = [f"\nComparison {number + 1} of {self.total}. The task: {task}"]
        for name, clip, other in (("A", a, b), ("B", b, a)):
            shared = {clause for step in other for clause in step}
            for place, step in enumerate(clip, start=1):
                said = ", ".join(clause + "*" * (clause not in shared) for clause in step)
                lines.append(f"  {name if place == 1 else ' '}  {place}. {said}")
        print(printable("\n".join(lines)), flush=True)
        while True:
            try:
                answer = input("Which is better? a, b, t for a tie, s to skip, q to stop here: ")
            except EOFError:
                raise Halt(
                    "language.labels=person needs your answers, and the input has ended."
                ) from None
            key = answer.strip().lower()
            if key in ("q", "quit"):
                return None
            if key[:1] in _KEYS and key in (key[0], "tie", "skip"):
                return Comparison(task, a, b, _KEYS[key[0]], "a person")
