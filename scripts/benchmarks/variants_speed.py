"""A first cycle's three variants from the local model, against three plain `generate` calls.

Both sides have the model loaded and warmed up, and nothing of the prompt cached. Each plain call
is asked for one variant, and writes a third of the tokens that llmrl's reply took. It runs in
bfloat16 or float32, whichever a short trial finds quicker on this processor.
"""

import time
from collections.abc import Iterator
from dataclasses import asdict, replace
from functools import partial

from timing import Row, at_least, spec_of

from llmrl.app.building import idle_proposer, make_llm, space_of
from llmrl.core.record import Record
from llmrl.core.trials import Trial, summarize
from llmrl.core.watching import Watcher
from llmrl.llm.interface import Message, Request
from llmrl.llm.local import hub
from llmrl.search.study import gather_evidence
from llmrl.training.trial import run_trial

GREETING = (Message("user", "Hello."),)


def rows() -> Iterator[Row]:
    import torch
    import transformers

    spec = spec_of()
    baseline = summarize([run_trial(spec.setup, Trial(spec.baseline, seed)) for seed in range(8)])
    record = replace(Record.start(spec), baseline_measurement=baseline)
    evidence = gather_evidence(record, space_of(spec))
    three, one = (idle_proposer(spec).sample_question(evidence, n) for n in (3, 1))

    llm = make_llm(spec.llm)
    llm.complete(Request(GREETING, max_tokens=4))
    began = time.monotonic()
    reply = llm.complete(Request(three.render(0), schema=three.schema))
    ours = time.monotonic() - began

    folder = hub.fetch(llm.name, Watcher())
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    load = partial(transformers.AutoModelForCausalLM.from_pretrained, folder)
    models = {name: load(dtype=getattr(torch, name)) for name in ("bfloat16", "float32")}

    def seconds(precision: str, messages: tuple[Message, ...], tokens: int) -> float:
        began = time.monotonic()
        turns = list(map(asdict, messages))
        prompt = tokenizer.apply_chat_template(
            turns, add_generation_prompt=True, return_tensors="pt"
        )
        models[precision].generate(
            **prompt, min_new_tokens=tokens, max_new_tokens=tokens, do_sample=True
        )
        return time.monotonic() - began

    quicker = min(models, key=lambda name: min(seconds(name, GREETING, 4) for _ in range(2)))
    theirs = sum(seconds(quicker, one.render(0), reply.reply_tokens // 3) for _ in range(3))
    work = f"Three variants from {llm.name.rpartition('/')[2]}, against three `generate` calls"
    yield at_least(work, theirs / ours, 3, f"{ours:.1f} s against {theirs:.0f} s in `{quicker}`")
