"""The loopback server that is all OpenEvolve talks to: llmrl's model, and llmrl's trials.

A program is one dict of settings. It is only ever read as data.
"""

import ast
import json
from collections.abc import Mapping
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any

from llmrl.core.candidates import Candidate
from llmrl.core.errors import BadValue
from llmrl.core.knobs import Knob
from llmrl.core.seeds import Seeds
from llmrl.core.spec import Spec
from llmrl.core.trials import Outcome, Trial, summarize
from llmrl.driver.building import make_llm, space_of
from llmrl.llm.interface import Message, Request
from llmrl.proposers.schemas import directions
from llmrl.trainers.trial import run_trial

PARENT = "Current program: "  # begins the prompt's line that holds the program to rewrite
UNUSABLE = -1e9  # the score of a program that cannot be read; zero could win
SHOWN = ("length", "timeout_rate", "trend")  # the metrics that llmrl's diagnosis is made from


def train(spec: Spec, candidate: Candidate, seeds: list[int]) -> list[Outcome]:
    return [run_trial(spec.setup, Trial(candidate, seed)) for seed in seeds]


class Programs:
    """Between a study's candidates and OpenEvolve's programs."""

    def __init__(self, spec: Spec) -> None:
        self._space, self._baseline = space_of(spec), spec.baseline
        tunable = self._space.tunable(spec.baseline)
        self.knobs: dict[str, Knob] = {name.split(".")[-1]: knob for name, knob in tunable.items()}

    def write(self, candidate: Candidate) -> str:
        return json.dumps({key: candidate.values[knob.name] for key, knob in self.knobs.items()})

    def read(self, program: str) -> Candidate | None:
        """None unless the program gives every setting a value in its range."""
        try:
            settings = ast.literal_eval(program)
            values = {knob.name: settings[key] for key, knob in self.knobs.items()}
            return self._space.candidate({**self._baseline.values, **values})
        except (SyntaxError, ValueError, TypeError, KeyError, BadValue):
            return None

    def schema(self, parent: Candidate) -> dict[str, Any]:
        """A move, and then a whole program in range that makes it and any other changes.

        llmrl's replies also name their direction first, or a small model copies the parent.
        """
        ranges = {key: _number(minimum=k.low, maximum=k.high) for key, k in self.knobs.items()}
        options = []
        for key, knob in self.knobs.items():
            now = parent.values[knob.name]
            moved = {
                "raise": _number(exclusiveMinimum=now, maximum=knob.high),
                "lower": _number(minimum=knob.low, exclusiveMaximum=now),
            }
            for way in directions(knob, now):
                program = _object({**ranges, key: moved[way]})
                options.append(_object({way: {"const": key}, "program": program}))
        return {"anyOf": options}


class Server(HTTPServer):
    """Answers in the caller's thread, one `handle_request` at a time, and keeps what it did."""

    timeout = 0.1

    def __init__(self, spec: Spec, seeds_each: int) -> None:
        assert spec.llm is not None
        self._spec, self._llm = spec, make_llm(spec.llm)
        # Every program gets the same seeds, which takes some noise out of OpenEvolve's choices.
        self._seeds = Seeds(spec.seed).draw("screen", 0, seeds_each)
        self.programs = Programs(spec)
        self.calls: list[dict[str, Any]] = []
        self.scores: list[float] = []
        self.tried: set[str] = set()
        self.trials = 0
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def chat(self, body: Mapping[str, Any]) -> dict[str, Any]:
        """OpenAI's chat completion, with the study's own model and temperature."""
        messages = tuple(Message(turn["role"], turn["content"]) for turn in body["messages"])
        parent = self.programs.read(messages[-1].content.rpartition(PARENT)[2].splitlines()[0])
        schema = self.programs.schema(parent or self._spec.baseline)
        request = Request(messages, schema, body["seed"], max_tokens=body["max_tokens"])
        reply = self._llm.complete(request)
        whole = reply.finish == "stop"
        program = json.dumps(json.loads(reply.text)["program"]) if whole else reply.text
        valid = self.programs.read(program) is not None
        self.calls.append({"prompt": messages[-1].content, "reply": reply.text, "valid": valid})
        message = {"role": "assistant", "content": f"```python\n{program}\n```"}
        return {"choices": [{"index": 0, "message": message, "finish_reason": reply.finish}]}

    def score(self, body: Mapping[str, Any]) -> dict[str, float]:
        """The mean metrics of a program. OpenEvolve maximizes `combined_score`."""
        metrics = {"combined_score": UNUSABLE}
        if candidate := self.programs.read(body["program"]):
            means = summarize(train(self._spec, candidate, self._seeds)).metrics
            metrics = {"combined_score": means["score"], **{n: means[n] for n in SHOWN}}
            self.tried.add(candidate.id)
            self.trials += len(self._seeds)
        self.scores.append(metrics["combined_score"])
        return metrics

    def handle_error(self, *_: object) -> None:
        """Stop the benchmark. OpenEvolve would go on, and our fault would count against it."""
        raise  # the exception that is being handled


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_POST(self) -> None:
        routes = {"/v1/chat/completions": self.server.chat, "/score": self.server.score}
        if self.path not in routes:
            return self.send_error(404)
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = json.dumps(routes[self.path](body)).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_: object) -> None:
        pass


def _number(**bounds: object) -> dict[str, Any]:
    return {"type": "number", **bounds}


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}
