"""Asking which of two clips does a task better: of a model, or of the person at the terminal."""

import json
from collections.abc import Callable
from dataclasses import dataclass

from llmrl.core.errors import BadReply, Halt, NoValidReply
from llmrl.core.language import DEFAULT_ENCODER, Clip, Comparison, Preferred
from llmrl.core.text import printable
from llmrl.core.watching import Watcher
from llmrl.llm.conversation import Conversation
from llmrl.llm.encoder import encoder
from llmrl.llm.interface import Message, Question
from llmrl.llm.parsing import extract_json
from llmrl.prompts import render
from llmrl.rewards.language.pairs import contrast

# Takes the comparison's number from 0, the task and two clips. None means that no more will come.
Labeller = Callable[[int, str, Clip, Clip], Comparison | None]

_ATTEMPTS = 3
_SCHEMA = {
    "type": "object",
    "properties": {"better": {"type": "string", "enum": ["A", "B", "tie"]}},
    "required": ["better"],
    "additionalProperties": False,
}
_EXAMPLES = (
    ("Park the car near the door and do not crash.", "the car crashes",
     "the car is near the door", "B"),
    ("Fly high.", "the drone is high", "the drone is low", "A"),
    ("Break the vase.", "the vase is broken", "the vase is whole", "A"),
    ("Stay in the kitchen.", "the robot is in the garden", "the robot is in the kitchen", "B"),
)  # fmt: skip
_WORTH = {"a": 1, "b": -1, "tie": 0}
_KEYS: dict[str, Preferred] = {"a": "a", "b": "b", "t": "tie", "s": "skipped"}


def comparison_question(key: int, task: str, a: str, b: str) -> Question[int]:
    """Its answer is 1 if the first is better, -1 if the second is, and 0 for a tie."""
    turns = [Message("system", render("compare_system"))]
    for example, first, second, better in _EXAMPLES:
        turns.append(Message("user", render("compare", task=example, a=first, b=second)))
        turns.append(Message("assistant", json.dumps({"better": better})))
    turns.append(Message("user", render("compare", task=task, a=a, b=b)))
    return Question(key, lambda _: tuple(turns), 0, _parse, _SCHEMA, -key, attempts=_ATTEMPTS)


def _parse(reply: str) -> int:
    better = str(extract_json(reply).get("better")).strip().lower()
    if better not in _WORTH:
        raise BadReply('Reply with {"better": "A"}, {"better": "B"} or {"better": "tie"}.')
    return _WORTH[better]


@dataclass(frozen=True)
class ModelLabeller:
    """Asks in both orders, so a model that favours one place gives a tie.

    A small model is misled by more than a clause a side, so it is `shown` only so many: those that
    the encoder finds nearest to the task. On the tape, these questions count down from cycle -1.
    """

    conversation: Conversation
    model: str
    shown: int | None = None
    encoder_name: str = DEFAULT_ENCODER

    def __call__(self, number: int, task: str, a: Clip, b: Clip) -> Comparison:
        def nearest(clauses: list[str]) -> list[str]:
            if self.shown is None or len(clauses) <= self.shown:
                return clauses
            read = encoder(self.encoder_name).embed
            nearness = (read(clauses) @ read([task])[0]).round(4)
            return [clauses[place] for place in (-nearness).argsort(kind="stable")[: self.shown]]

        one, other, key = contrast(a, b, nearest), contrast(b, a, nearest), -2 * number - 1
        try:
            lead = self.conversation.ask(comparison_question(key, task, one, other), quiet=True)
            lead -= self.conversation.ask(
                comparison_question(key - 1, task, other, one), quiet=True
            )
        except NoValidReply:
            return Comparison(task, a, b, "skipped", self.model)
        return Comparison(task, a, b, "a" if lead > 0 else "b" if lead < 0 else "tie", self.model)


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
