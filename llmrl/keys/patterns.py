"""Telling a key from an ordinary value: by its name, by its form, or by its place in a URL."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

MASK = "[redacted]"
SHORTEST = 8  # a shorter value is taken for a key only on the word of its name

# These read a name as lower-case words, with one space between them and no numbers.
_ABOUT_A_SECRET = re.compile(
    r"\b(file|filename|path|dir|name|names|env|var|variable|type|length|len|size|limit|count|"
    r"header|prompt|sock|command|enabled|required|timeout|user|username)$"
    r"|^(use|no|has|is|ask|require)\b|\b(disable|enable)\b"
    r"|\b(eos|bos|pad|unk|sep|cls|mask|stop|start|end|special|next|per|max|num|action) token$"
    r"|\b(obs|observation|action|reward|goal|state|info|metric|score|sort|cache|rng|prng|"
    r"public|gpg) key$"
)
_SECRET = re.compile(
    r"(api|access|secret|private|auth|license|master|encryption|subscription) ?key\b|\bapi keys$"
    r"|(password|passwd|passphrase)\b|(secret|credentials?|\bcreds|\w token|\w pwd|\bdsn)$"
    r"|(api|access|auth|hf|hub|bot) ?token\b|\bwebhook( url)?$|\bconnection string$"
    r"|\b(db|database|mysql|pg|redis|smtp|mail|email|ftp|ssh|proxy|admin|user) ?(pass|pw)$"
    r"|\b(openai|anthropic|gemini|wandb|hf|aws|azure|comet|neptune) key$"
)
_MAYBE_SECRET = re.compile(r"\b(key|token|secret)\b|\b(pass|pat|auth|authorization|sig|signature)$")

_WORD = r"(?:[A-Z]?[a-z]{1,15}(?:[A-Z][a-z]{2,15}){0,4}|[A-Z]{1,15}|\d{1,2})\d{0,2}"
_WORDS = re.compile(rf"[_<|\[]{{0,2}}{_WORD}(?:[_/.:,]{{1,2}}{_WORD})*(?:-{_WORD})?[_|>\]]{{0,2}}")
_NUMBER = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?")
_FILE = re.compile(
    r"(~|\.{1,2})/.*|[\w./-]+\.(json|pem|key|txt|ya?ml|toml|env|crt|pub|p12|npy|pt|py)"
)
# What stands for a key, and the default passwords that are also everyday words.
_STAND_IN = re.compile(
    r"(?i:|true|false|yes|no|on|off|none|null|empty|dummy|test|todo|unused|not[-_]?needed|"
    r"\d{1,5}|-?\d*\.\d+|change[-_]?me|password|secret|postgres|mysql|mlflow|admin|root|example|ollama|"
    r"(sk-|hf_)?(x+|\*+|\.+)|your[-_ ].*)"
    r"|<.*>|\$[A-Z_][A-Z\d_]*|\$[({].*|.*\{[\w:.\[\]'\"]*\}.*|%(\(\w+\))?s|[A-Z]+(_[A-Z]+)+(_\d)?"
)

# Each pattern begins with a literal, which `re` finds many times faster than a choice of them.
_FORMS = [
    re.compile(rf"{start}(?<![\w-]{start}){rest}", re.ASCII)
    for start, rest in {
        "sk-": r"(?=[\w-]{0,60}[\dA-Z])[\w-]{16,}",
        "hf_": r"(?![a-z]+\b)[A-Za-z\d]{20,}\b",
        "gsk_": r"[A-Za-z\d]{20,}",
        "gh": r"[pousr]_[A-Za-z\d]{20,}",
        "github_pat_": r"\w{20,}",
        "glpat-": r"[\w-]{16,}",
        "xox": r"[abprs]-[\w-]{10,}",
        "AKIA": r"[A-Z\d]{16}\b",
        "AIza": r"[\w-]{30,}",
        "eyJ": r"[\w-]{10,}+\.eyJ[\w-]{10,}+\.[\w-]+",
        "-----BEGIN ": r"[A-Z ]{0,20}PRIVATE KEY-----(?:(?:\s|\\n)++[\w+/=]{16,})*+"
        r"(?:[\s\w\\+/=]{0,30}-----END [A-Z ]{0,20}PRIVATE KEY-----)?",
    }.items()
]
_IN_CONTEXT = [
    re.compile(r"hooks\.slack\.com/services/([\w/-]{8,})"),
    re.compile(r"/api/webhooks/([\w/-]{16,})"),
    re.compile(r"Bearer (?=[\w.~+/-]{0,60}\d)([\w.~+/=-]{12,})"),
]
_URL_USER = re.compile(r"://((?:\{[^{}/\s]*\}|[^/\s:@\"{])*+)(?::([^/\s\"]+))?@")
_NAME_ENDS = [
    re.compile(rf"{word}[\w-]{{0,30}}+(?=[\"'\]]{{0,2}}[ \t]{{0,20}}[:=]| [^\s-])")
    for word in ("key", "token", "secret", "pass", "pw", "cred", "auth", "dsn", "webhook", "sig")
]
_NAME_START = re.compile(r"[\w-]*")
_ASSIGNED = re.compile(
    r"""(?P<sign>["'\]]{0,2}(?::\ ?str)?[ \t]{0,20}[:=][ \t]{0,20}|\ )
    (?: (?P<quote>["'])(?P<quoted>[^\s"']{1,2000}+)(?P=quote)
      | (?P<bare>[\w+/][^\s"'`,;&()\[\]{}<>\\]{0,500}+)(?![(\[{]) )""",
    re.VERBOSE,
)


@lru_cache(maxsize=4096)
def secrecy(name: str) -> Literal["yes", "maybe", "no"]:
    """Whether this names a secret. `maybe` leaves it to the value: `key` is a dict's word too."""
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)).lower()
    if _ABOUT_A_SECRET.search(words):
        return "no"
    return "yes" if _SECRET.search(words) else "maybe" if _MAYBE_SECRET.search(words) else "no"


def is_secret(name: str, value: str) -> bool:
    """Whether the whole value of this variable, flag or setting is a key."""
    if secrecy(name) == "no":
        return any(form.fullmatch(value) for form in _FORMS)
    if _stands_in(value) or _FILE.fullmatch(value) or _is_path(value):
        return False
    alone = name.lstrip("-").lower() in ("token", "pass") and len(value) >= SHORTEST
    return secrecy(name) == "yes" or alone or _is_opaque(value)


def secret_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the text holds something that is recognisably a key. The spans may overlap."""
    for form in _FORMS:
        yield from (found.span() for found in form.finditer(text) if not _stands_in(found[0]))
    for form in _IN_CONTEXT:
        yield from (found.span(1) for found in form.finditer(text))
    for found in _URL_USER.finditer(text):
        user, password = found.groups()
        if len(user) >= 2 * SHORTEST and _is_opaque(user) and not _stands_in(user):
            yield found.span(1)
        if password and not re.fullmatch(
            rf"\$?\{{.*\}}|\$[A-Z_]+|<.*>|{re.escape(MASK)}", password
        ):
            yield found.span(2)
    yield from _assigned(text)


def is_maskable(value: str) -> bool:
    """Whether a key can be masked wherever it stands, without mangling ordinary text."""
    mixed = len(value) >= 6 and not value.isalpha() and not _NUMBER.fullmatch(value)
    return (len(value) >= SHORTEST or mixed) and not _stands_in(value)


def _assigned(text: str) -> Iterator[tuple[int, int]]:
    """The literals that are given to a secret's name, in code, a config file or a command."""
    lower = text.encode("ascii", "replace").decode().lower()  # of the same length as the text
    for end in (found.end() for pattern in _NAME_ENDS for found in pattern.finditer(lower)):
        if not (found := _ASSIGNED.match(text, end)):
            continue
        name = _NAME_START.findall(text[max(0, end - 80) : end][::-1])[0][::-1]
        is_flag, sign = name.startswith("--"), found["sign"]
        part = "quoted" if found["quote"] else "bare"
        value = found[part]
        if secrecy(name) == "no" or (sign == " " and not is_flag) or _NUMBER.fullmatch(value):
            continue
        if part == "quoted":
            literal = secrecy(value) == "no" or not re.fullmatch(r"[A-Za-z_]+", value)
        else:  # in code, a bare word is a variable, and the rest may be an expression
            in_shell = sign == "=" and (is_flag or name.isupper())
            ends_line = text[found.end() : found.end() + 1] in "\r\n"
            in_yaml = sign == ": " and ends_line and is_maskable(value) and value.islower()
            plain = (in_shell or in_yaml) and secrecy(value) == "no"
            literal = plain or (_is_random(value) and not re.search(r"[a-z]_[a-z]+\b|\*", value))
        if literal and is_secret(name, value) and (secrecy(name) == "yes" or _is_random(value)):
            yield found.span(part)


def _stands_in(value: str) -> bool:
    return MASK in value or bool(_STAND_IN.fullmatch(value))


def _is_path(value: str) -> bool:
    """A key in base64 may begin with a slash too."""
    return value.startswith("/") and bool(os.path.lexists(value) or _WORDS.fullmatch(value[1:]))


def _is_opaque(value: str) -> bool:
    """Whether it could be a key, and is neither words, such as `eval/return`, nor a number."""
    return (
        len(value) >= SHORTEST
        and bool(re.fullmatch(r"[!-~]+", value))
        and not (_WORDS.fullmatch(value) or _NUMBER.fullmatch(value) or "://" in value)
        and not re.search(r"-v\d+$", value)  # a Gymnasium id
    )


def _is_random(value: str) -> bool:
    return _is_opaque(value) and bool(re.search(r"\d", value))
