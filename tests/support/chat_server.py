"""A chat server on loopback that speaks the OpenAI, Anthropic, Gemini and Ollama formats.

    with ChatServer(lambda asked: '{"action": "stop"}', fail=0.5, seed=1) as server:
        run([*server.overrides("openai"), "llm.timeout=1", "llm.backoff=0"])
    assert len(server.requests) <= cap

Set the provider's key variable to `KEY`. A "timeout" fault stalls until the client gives up.
"""

import json
import math
import random
import select
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-0123456789abcdef"
MODELS = {
    "openai": "gpt-4o-mini",
    "anthropic": "claude-haiku-4-5",
    "gemini": "gemini-2.5-flash-lite",
    "ollama": "tiny:1b",
}
# The first kind is retried unseen. The second is a reply, which goes back to the model.
OUTAGES = ("timeout", "rate_limit", "server_error", "overloaded", "dropped", "garbled")
BAD_REPLIES = ("empty", "refused", "cut_off")
FAULTS = OUTAGES + BAD_REPLIES


@dataclass
class Asked:
    """One request. `messages` holds (role, text) pairs, and `body` is the JSON as it came."""

    wire: str
    model: str
    messages: list
    max_tokens: int | None
    body: dict
    key: str

    @property
    def text(self):
        return "\n\n".join(text for _, text in self.messages)


@dataclass
class Error:
    """Return one from `answer` to send an HTTP error. `fields` go beside its message."""

    status: int
    message: str
    headers: dict | None = None
    fields: dict | None = None


class ChatServer:
    """`answer` maps an `Asked` to the reply's text, an `Error`, or a whole response as a dict.

    A share `fail` of requests meets one of `faults`. `script` gives the first requests' faults,
    with None for no fault, and may also hold "trickle". `tokens` is what a provider would bill,
    at four characters a token, and `met` counts the faults.
    """

    def __init__(self, answer, *, fail=0.0, seed=0, faults=FAULTS, script=(), reasoning=""):
        self.answer, self.fail, self.faults, self.reasoning = answer, fail, faults, reasoning
        self.script = list(script)
        self.requests = []
        self.met = Counter()
        self.prompt_tokens = self.reply_tokens = 0
        self._random = random.Random(seed)
        self._lock = threading.Lock()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.chat = self
        self.port = self._http.server_port

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._http.shutdown()
        self._http.server_close()

    @property
    def tokens(self):
        return self.prompt_tokens + self.reply_tokens

    def url(self, wire="openai"):
        suffix = {"openai": "/v1", "gemini": "/v1beta"}.get(wire, "")
        return f"http://127.0.0.1:{self.port}{suffix}"

    def overrides(self, wire="openai"):
        return [f"llm={wire}", f"llm.model={MODELS[wire]}", f"llm.api_base={self.url(wire)}"]

    def admit(self, asked):
        """Record a request, and choose its fault."""
        with self._lock:
            self.requests.append(asked)
            fault = None
            if self.script:
                fault = self.script.pop(0)
            elif self._random.random() < self.fail:
                fault = self._random.choice(self.faults)
            if fault:
                self.met[fault] += 1
            return fault

    def bill(self, asked, text):
        usage = (math.ceil(len(asked.text) / 4), math.ceil(len(text) / 4))
        with self._lock:
            self.prompt_tokens += usage[0]
            self.reply_tokens += usage[1]
        return usage


class Slow:
    """An answer that takes a fixed time. `most` is the most requests that it has held at once."""

    def __init__(self, answer, seconds):
        self.answer, self.seconds = answer, seconds
        self.most = self._held = 0
        self._lock = threading.Lock()

    def __call__(self, asked):
        with self._lock:
            self._held += 1
            self.most = max(self.most, self._held)
        time.sleep(self.seconds)
        with self._lock:
            self._held -= 1
        return self.answer(asked)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128  # a connection that finds no room waits a second


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        with suppress(ConnectionError):  # the client gave up, or was killed
            size = int(self.headers["Content-Length"])
            if len(raw := self.rfile.read(size)) == size:
                self._serve(self.server.chat, _read(self.path, self.headers, json.loads(raw)))

    def _serve(self, chat, asked):
        if asked is None:
            return self._send(404, {"error": f"no route {self.path}"})
        fault = chat.admit(asked)
        answer = {
            "rate_limit": Error(429, "Rate limit reached.", {"Retry-After": "0"}),
            "server_error": Error(500, "The server had an error."),
            "overloaded": Error(529 if asked.wire == "anthropic" else 503, "Overloaded."),
        }.get(fault)
        if asked.wire != "ollama" and asked.key != KEY:
            answer = Error(401, f"Incorrect API key provided: {asked.key}")
            if asked.wire == "gemini":
                answer = Error(400, "API key not valid. Please pass a valid API key.")
        answer = answer or ("" if fault in ("empty", "refused") else chat.answer(asked))
        if isinstance(answer, dict):
            return self._send(200, answer)
        if isinstance(answer, Error):
            error = {"message": answer.message, **(answer.fields or {})}
            error = answer.message if asked.wire == "ollama" else error
            return self._send(answer.status, {"error": error}, answer.headers)

        limit = len(answer) // 2 if fault == "cut_off" else 4 * (asked.max_tokens or len(answer))
        finish = "refused" if fault == "refused" else "length" if len(answer) > limit else "stop"
        text = answer[:limit]
        usage = chat.bill(asked, text)
        if fault == "timeout":
            select.select([self.connection], [], [], 600)
        elif fault == "trickle":
            self.send_response(200)
            self.end_headers()
            for _ in range(200):
                self.wfile.write(b" ")
                select.select([self.connection], [], [], 0.05)
        elif fault == "garbled":
            self._send(200, "<html>Back soon</html>")
        elif fault != "dropped":
            self._send(200, _WRITERS[asked.wire](asked, text, chat.reasoning, finish, usage))

    def _send(self, status, body, headers=None):
        raw = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": str(len(raw))}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(raw)


def _read(path, headers, body):
    def text(content):
        return content if isinstance(content, str) else "".join(part["text"] for part in content)

    bearer = headers.get("Authorization", "").removeprefix("Bearer ")
    if ":generateContent" in path:
        system = body.get("system_instruction") or body.get("systemInstruction")
        messages = [("system", text(system["parts"]))] if system else []
        roles = {"model": "assistant", "user": "user"}
        messages += [(roles[turn["role"]], text(turn["parts"])) for turn in body["contents"]]
        config = body.get("generationConfig", {})
        limit = config.get("max_output_tokens") or config.get("maxOutputTokens")
        model = path.partition("models/")[2].partition(":")[0]
        return Asked("gemini", model, messages, limit, body, headers.get("x-goog-api-key", ""))
    messages = [("system", text(body["system"]))] if body.get("system") else []
    messages += [(turn["role"], text(turn["content"])) for turn in body.get("messages", [])]
    if path == "/v1/chat/completions":
        limit = body.get("max_completion_tokens") or body.get("max_tokens")
        return Asked("openai", body["model"], messages, limit, body, bearer)
    if path == "/v1/messages":
        key = headers.get("x-api-key", "")
        return Asked("anthropic", body["model"], messages, body["max_tokens"], body, key)
    if path == "/api/chat":
        limit = body["options"].get("num_predict")
        return Asked("ollama", body["model"], messages, limit, body, bearer)
    return None


def _openai(asked, text, reasoning, finish, usage):
    message = {"role": "assistant", "content": text or None}
    if finish == "refused":
        message["refusal"], finish = "I can't help with that.", "stop"
    if reasoning:
        message["reasoning_content"] = reasoning
    counts = dict(zip(("prompt_tokens", "completion_tokens"), usage, strict=True))
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": asked.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {**counts, "total_tokens": sum(usage)},
    }


def _anthropic(asked, text, reasoning, finish, usage):
    content = [{"type": "thinking", "thinking": reasoning, "signature": "s"}] if reasoning else []
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": asked.model,
        "content": content + ([{"type": "text", "text": text}] if text else []),
        "stop_reason": {"stop": "end_turn", "length": "max_tokens", "refused": "refusal"}[finish],
        "usage": {"input_tokens": usage[0], "output_tokens": usage[1]},
    }


def _gemini(asked, text, reasoning, finish, usage):
    parts = [{"text": reasoning, "thought": True}] if reasoning else []
    reason = {"stop": "STOP", "length": "MAX_TOKENS", "refused": "SAFETY"}[finish]
    candidate = {"finishReason": reason, "index": 0}
    if finish != "refused":
        candidate["content"] = {"role": "model", "parts": [*parts, {"text": text}]}
    counts = dict(zip(("promptTokenCount", "candidatesTokenCount"), usage, strict=True))
    return {"candidates": [candidate], "usageMetadata": {**counts, "totalTokenCount": sum(usage)}}


def _ollama(asked, text, reasoning, finish, usage):
    message = {"role": "assistant", "content": text}
    if reasoning:
        message["thinking"] = reasoning
    return {
        "model": asked.model,
        "message": message,
        "done": True,
        "done_reason": "length" if finish == "length" else "stop",
        "prompt_eval_count": usage[0],
        "eval_count": usage[1],
    }


_WRITERS = {"openai": _openai, "anthropic": _anthropic, "gemini": _gemini, "ollama": _ollama}
