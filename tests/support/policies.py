"""Policy searches whose episodes run in this process, so that a test starts no worker."""

import json
from dataclasses import replace

from llmrl.config.composing import compose, hydra_app
from llmrl.config.resolving import resolve
from llmrl.core.watcher import Watcher
from llmrl.driver.opening import make_study
from llmrl.llm.tape import read_calls
from llmrl.search.journal import Journal
from llmrl.search.runner import Runner
from llmrl.trainers.trial import run_trial
from tests.support.executors import InProcess

BALANCER = [0.0, 0.0, -0.5, 0.5, -6.0, 6.0, -2.0, 2.0, 0.0, 0.0]  # on CartPole


def spec_of(*overrides):
    given = ["experiment=policy_search", "tracking.uri=null", "test_seeds=20", "seed=100"]
    with hydra_app() as hydra:
        return resolve(*compose(hydra.config_loader, [*given, *overrides]))


def indexed(vector):
    return ", ".join(f"params[{index}]: {value}" for index, value in enumerate(vector))


def script(folder, *replies):
    """The overrides for these replies, of which a list stands for its indexed form."""
    folder.mkdir(parents=True, exist_ok=True)
    texts = [reply if isinstance(reply, str) else indexed(reply) for reply in replies]
    (folder / "replies.json").write_text(json.dumps(texts))
    return ["llm=scripted", f"llm.replies='{folder / 'replies.json'}'"]


def search(folder, spec, watcher=None, play=run_trial):
    """Run or resume the study in `folder`, and return its record."""

    execute = InProcess(play)
    folder.mkdir(parents=True, exist_ok=True)
    journal = Journal(folder, spec)
    journal.watchers += [watcher] if watcher else []
    study = make_study(folder, journal, journal.record.budget, execute, Watcher())
    replace(study, runner=Runner(folder, journal, execute, study.budget_tracker, Watcher())).run()
    return journal.record


def prompts(folder):
    return ["\n".join(m.content for m in call.messages) for call in read_calls(folder)]


def vectors(record):
    return [p.candidate.values["agent.params"] for c in record.cycles for p in c.proposal.patches]
