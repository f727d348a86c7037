"""Scripts that answer an agent's prompts on a loopback server. None is a model."""

import json
import re
import zlib

import llmrl
from tests.support.chat_server import KEY

SMALL = ["experiment=llm_as_agent", "tracking.uri=null", "test_seeds=2", "training.steps=12"]


def actions_of(asked):
    return re.findall(r"Available actions: (.*)", asked.text)[-1].split(", ")


def by_prompt(asked):
    """A legal action that depends on every character of the prompt, and on the request's seed."""
    actions = actions_of(asked)
    return actions[zlib.crc32(f"{asked.body.get('seed')}{asked.text}".encode()) % len(actions)]


def learner(asked):
    """On a bandit: tries each action once, then takes the one that the history says paid best."""
    paid = dict(re.findall(r"Action: (\d+)\n\nState: .*\nLast reward: (\S+)", asked.text))
    return max(actions_of(asked), key=lambda action: float(paid.get(action, "inf")))


def served(server):
    return [*server.overrides(), f"llm.api_key={KEY}", "llm.backoff=0"]


def play(folder, server, *overrides):
    return llmrl.run([*SMALL, *served(server), *overrides, f"hydra.run.dir='{folder}'"])


def results_of(folder):
    return json.loads((folder / "results.json").read_text())
