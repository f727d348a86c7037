"""A first cycle's three variants from the local model, against three plain `generate` calls.

Both sides have the model loaded and warmed up, and nothing of the prompt cached. Each plain call
is asked for one variant, and writes a third of the tokens that llmrl's reply took. It runs in
bfloat16 or float32, whichever a short trial finds quicker on this processor. The sides take
turns, so that a change in the machine's speed falls on both, and llmrl's time is the mean of three.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace

from timing import Row, at_least, spec_of

from llmrl.core.record import Record
from llmrl.core.trials import Trial, summarize
from llmrl.core.watcher import Watcher
from llmrl.driver.building import idle_proposer, make_llm, space_of
from llmrl.llm.interface import Message, Request
from llmrl.llm.local import hub
from llmrl.search.study import gather_evidence
from llmrl.trainers.trial import run_trial

GREETING = (Message("user", "Hello."),)
PRECISIONS = ("bfloat16", "float32")


def plain_generate(name: str, precision: str) -> Callable[[tuple[Message, ...], int], None]:
    import torch
    import transformers

    folder = hub.fetch(name, Watcher())
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=getattr(torch, precision)
    )

    def generate(messages: tuple[Message, ...], tokens: int) -> None:
        turns = list(map(asdict, messages))
        prompt = tokenizer.apply_chat_template(
            turns, add_generation_prompt=True, return_tensors="pt"
        )
        model.generate(**prompt, min_new_tokens=tokens, max_new_tokens=tokens, do_sample=True)

    generate(GREETING, 4)
    return generate


def seconds(call: Callable[..., object], *arguments: object) -> float:
    began = time.monotonic()
    call(*arguments)
    return time.monotonic() - began


def rows() -> Iterator[Row]:
    spec = spec_of()
    baseline = summarize([run_trial(spec.setup, Trial(spec.baseline, seed)) for seed in range(8)])
    record = replace(Record.start(spec), baseline_measurement=baseline)
    evidence = gather_evidence(record, space_of(spec))
    three, one = (idle_proposer(spec).sample_question(evidence, n) for n in (3, 1))

    llm = make_llm(spec.llm)
    # Each precision is dropped before the next is loaded.
    quicker = min(PRECISIONS, key=lambda p: seconds(plain_generate(llm.name, p), GREETING, 4))
    generate = plain_generate(llm.name, quicker)
    ours = theirs = 0.0
    for seed in range(3):
        llm.complete(Request(GREETING, max_tokens=4))  # this also displaces the cached prompt
        began = time.monotonic()
        reply = llm.complete(Request(three.render(0), schema=three.schema, seed=seed))
        ours += (time.monotonic() - began) / 3
        theirs += seconds(generate, one.render(0), reply.reply_tokens // 3)
    work = f"Three variants from {llm.name.rpartition('/')[2]}, against three `generate` calls"
    yield at_least(work, theirs / ours, 3, f"{ours:.0f} s against {theirs:.0f} s in `{quicker}`")
