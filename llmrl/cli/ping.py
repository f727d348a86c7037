"""`llmrl ping`: one call to each model, to see that it can be reached and understood."""

import re
import tempfile
from dataclasses import replace
from pathlib import Path

from llmrl.config.api import sweep_specs
from llmrl.config.config_folder import warn_of_unused_project
from llmrl.core.budget import Spent
from llmrl.core.errors import BadInput, BadReply, Halt, LlmrlError, NoValidReply
from llmrl.core.spec import Spec
from llmrl.core.text import count, digest
from llmrl.driver.building import check_models, make_llm
from llmrl.driver.planning.caps import with_default_cap
from llmrl.driver.preset_driver import driver_of
from llmrl.llm.conversation import Conversation
from llmrl.llm.interface import Message, Question
from llmrl.llm.limits import RequestBudget
from llmrl.llm.parsing import strip_reasoning
from llmrl.llm.tape import read_calls
from llmrl.prompts import replaced_by
from llmrl.report.console.terminal import Terminal
from llmrl.report.formatting import safe_line


def _read_one(reply: str) -> int:
    if set(re.findall(r"-?\d+", strip_reasoning(reply))) != {"1"}:
        raise BadReply("It is not the number 1, which ping asks for.")
    return 1


_PLAIN = Question(
    cycle=1,
    render=lambda _: (Message("user", "Reply with the number 1 and nothing else."),),
    history=0,
    parse=_read_one,
)


def ping(overrides: list[str], config_dir: str | None) -> None:
    """A model that is to be the agent gets its first step's prompt. Nothing is stored."""
    warn_of_unused_project(config_dir)
    specs = sweep_specs(overrides, config_dir)
    models = {digest(spec.llm): with_default_cap(spec) for spec in reversed(specs) if spec.llm}
    if not models:
        raise BadInput("These settings ask no model.\nAdd experiment=llm_as_agent or proposer=llm.")
    check_models(list(models.values()))
    budgets = {spec.budget: RequestBudget(spec.budget, Spent()) for spec in models.values()}
    errors = []
    with replaced_by(specs[0].prompts), Terminal() as terminal:
        for spec in reversed(models.values()):
            try:
                _ping(spec, budgets[spec.budget], terminal)
            except LlmrlError as error:
                errors.append(error)
    if errors:
        kind = BadInput if all(isinstance(error, BadInput) for error in errors) else Halt
        reasons = "\n".join(map(str, errors)).replace("Resume the study", "Try again")
        raise kind(f"{len(errors)} of {count(len(models), 'model')} gave no reply.\n{reasons}")


def _ping(spec: Spec, shared_budget: RequestBudget, terminal: Terminal) -> None:
    assert spec.llm is not None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        llm = make_llm({**spec.llm, "retries": 0} if "retries" in spec.llm else spec.llm, folder)
        driver = driver_of(spec)
        llm = llm.for_run(1) if driver else llm
        conversation = Conversation(llm, folder, spec.budget, terminal, lambda: None, shared_budget)
        question = driver.first_question(spec, conversation) if driver else _PLAIN
        try:
            verdict = f"read as {conversation.ask(replace(question, attempts=1))}"
        except NoValidReply as error:
            verdict = f"it would be sent back: {str(error).partition('The last: ')[2]}"
        (call,) = read_calls(folder)
    reply = call.reply
    cost = f"{count(reply.prompt_tokens + reply.reply_tokens, 'token')}, ${reply.usd:.6f}"
    terminal.progress("")
    terminal.rows(
        [
            ("model", f"{spec.model} answered in {call.seconds:.1f} s, start-up included; {cost}"),
            ("reply", f"`{safe_line(reply.text, 200)}`; {verdict}"),
        ]
    )
