"""Building models from conf/llm and asking them questions, for the tests of llmrl.llm."""

from pathlib import Path

import yaml

from llmrl.core.budget import Budget
from llmrl.core.watcher import Watcher
from llmrl.llm.conversation import Conversation
from llmrl.llm.interface import Message, Question
from llmrl.llm.parsing import extract_json
from llmrl.runtime.components import build
from tests.support.chat_server import MODELS

CONF = Path(__file__).parents[2] / "conf" / "llm"
ANSWER = '{"action": "stop", "explanation": "Nothing is left to gain."}'
STOP = {"action": "stop", "explanation": "Nothing is left to gain."}


class Notices(Watcher):
    def __init__(self):
        self.lines, self.activities = [], []

    def notice(self, text):
        self.lines.append(text)

    def progress(self, activity, done=0, total=0):
        self.activities.append(activity)

    @property
    def text(self):
        return "\n".join(self.lines)


def model(option, folder=None, **settings):
    section = yaml.safe_load((CONF / f"{option}.yaml").read_text())
    return build(section | settings, folder=folder)


def served(server, wire="openai", **settings):
    usual = {"model": MODELS[wire], "api_base": server.url(wire), "backoff": 0}
    return model(wire, **usual | settings)


def talk(llm, folder, watcher=None, seconds=lambda: None, **caps):
    return Conversation(llm, folder, Budget(**{"cycles": 10} | caps), watcher or Watcher(), seconds)


def question(cycle=1, history=0, task="Tune the agent.", item="a past verdict " * 10, schema=None):
    def render(shown):
        text = "\n".join([f"Cycle {cycle}. {task}", *[item] * shown])
        return (Message("system", "Reply in JSON."), Message("user", text))

    return Question(cycle, render, history, extract_json, schema, seed=cycle)
