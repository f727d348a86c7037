"""Verdicts as a user reads them.

The journal keeps the names and sentences that go into prompts. Recorded replies are replayed
against those, so they never change, and every view words them through this module.
"""

import re

from llmrl.core.verdicts import Objective, Verdict
from llmrl.search import phrases

NOT_RETESTED = "not retested"

_WORDS = {  # `he` stands for both `the` and `The`
    "he incumbent": "he current best",
    "he finalist": "he best variant",
    "sealed test": "final test",
    "a test seed": "a held-out seed",
    "on the screen": "in screening",
    "passed the screen": "passed screening",
    "screen seed": "screening seed",
}
_STORED = re.compile("|".join(_WORDS))
_INTERVAL = re.compile(r"^[^(]*\(\S+ to \S+, ([\d,]+) fresh seeds?\)")
_IN_A_RACE = re.compile(r"^(in the sealed test .*% interval ).*")


def plain(sentence: str) -> str:
    """A stored reason or note. What it quotes from a failure stays as it is."""
    own, mark, quoted = sentence.partition("): ") if "failed " in sentence else (sentence, "", "")
    return _STORED.sub(lambda found: _WORDS[found[0]], own) + mark + quoted


def name(verdict: Verdict, index: int | None = None) -> str:
    """Of the cycle, or of its variant at `index`. Only a retest can be inconclusive."""
    kind = verdict.kind if index is None else verdict.variants[index].verdict
    return NOT_RETESTED if kind == "inconclusive" and not _was_retested(verdict, index) else kind


def reason(verdict: Verdict, aim: Objective, index: int | None = None) -> str:
    """Likewise. Its interval is the record's, which stays within what is possible."""
    text = verdict.reason if index is None else verdict.variants[index].reason
    if verdict.gain and _was_retested(verdict, index) and _IN_A_RACE.match(text):
        text = _IN_A_RACE.sub(rf"\g<1>{verdict.gain.low:.4g} to {verdict.gain.high:.4g})", text)
    elif verdict.gain and _was_retested(verdict, index) and (found := _INTERVAL.match(text)):
        seeds = int(found[1].replace(",", ""))
        text = phrases.confirmed_change(aim, verdict.gain, seeds) + text[found.end() :]
    return plain(text)


def _was_retested(verdict: Verdict, index: int | None) -> bool:
    return verdict.gain is not None and index in (None, verdict.nominee)
