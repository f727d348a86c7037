"""`llm=command` gives the prompt to a program's standard input, and takes its output as the reply.

No shell reads the command. Each call runs in a new, empty folder, so a file that the command names
is given its whole path. Variables lose their paths into the project and the study, and keys are
withheld unless `llm.pass_keys` names them. The program is not confined. Its tokens are estimates,
and nothing bounds its reply, so the last one may pass a cap.
"""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

from llmrl.core.errors import BadInput, check_range
from llmrl.core.text import shorten, without_colours
from llmrl.keys.patterns import is_secret
from llmrl.keys.redaction import redact
from llmrl.llm.catalog import estimate_tokens, given_price
from llmrl.llm.interface import LLM, Message, Reply, Request, Unanswered, as_one_text
from llmrl.runtime.process_tree import die_with_parent, kill_descendants, kill_group

_USUAL_REPLY = 4096  # tokens. Caps set this much aside, though nothing holds a program to it
_MOST_BYTES = 5_000_000
_POLL_SECONDS = 0.1
_SCRIPT = re.compile(r"[\w./~][\w./-]*\.(py|sh|m?js|toml)")
_SHELL_WORD = re.compile(r"\|\|?|&&?|;|\d?>>?.*|<|\w+=.*")


@dataclass(frozen=True)
class Command(LLM):
    """conf/llm/command.yaml says what each setting means. `folder` is the study's."""

    command: list[str]
    model: str | None
    num_ctx: int | None
    timeout: float
    retries: int
    pass_keys: list[str]
    usd_per_million_input: float | None
    usd_per_million_output: float | None
    folder: Path | None = None

    @classmethod
    def expanded(cls, data: Mapping[str, Any]) -> Mapping[str, Any]:
        """The command is split, and its files are pinned, as it will run in another folder."""
        program, *rest = _split(data.get("command"))
        if not (found := shutil.which(_pinned(program))):
            raise BadInput(
                f"llm.command: there is no program {shorten(program, 80)}.\n"
                "Install it, or give its whole path. A script must be executable."
            )
        for word in rest:
            if _SCRIPT.fullmatch(word) and not Path(_pinned(word)).is_file():
                raise BadInput(
                    f"llm.command: there is no file {shorten(word, 80)}.\n"
                    "Give its path from the folder that you are in."
                )
        return {**data, "command": [str(Path(found).absolute()), *map(_pinned, rest)]}

    def __post_init__(self) -> None:
        check_range("llm.num_ctx", self.num_ctx, 1)
        check_range("llm.timeout", self.timeout, 0.001, 86_400)
        check_range("llm.retries", self.retries, 0, 100)
        given_price(self.usd_per_million_input, self.usd_per_million_output)

    @property
    def name(self) -> str:
        words = (Path(word).name if word.startswith("/") else word for word in self.command)
        return f"command: {self.model or shorten(shlex.join(words), 60)}"

    def check(self) -> list[str]:
        return [
            f"Each prompt goes to `{shorten(shlex.join(self.command))}`, in an empty folder. It is "
            "not confined, so switch an agent's tools off. Its tokens are estimates."
        ]

    def window(self) -> int | None:
        return self.num_ctx

    def window_setting(self) -> str:
        return "llm.num_ctx"

    def reply_room(self) -> int:
        return min(_USUAL_REPLY, self.num_ctx // 4) if self.num_ctx else _USUAL_REPLY

    def count_tokens(self, messages: tuple[Message, ...]) -> int:
        return estimate_tokens(as_one_text(messages))

    def price(self, prompt_tokens: int, reply_tokens: int) -> float | None:
        rates = given_price(self.usd_per_million_input, self.usd_per_million_output)
        return rates and prompt_tokens * rates[0] + reply_tokens * rates[1]

    def pauses(self) -> list[float]:
        return [min(2.0**retry, 15.0) for retry in range(self.retries)]

    def concurrent(self) -> bool:
        return True

    def complete(self, request: Request) -> Reply:
        with ExitStack() as stack:
            # Files, since a pipe stays open while any process that the program started lives.
            prompt, out, err = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(3))
            prompt.write(as_one_text(request.messages).encode())
            prompt.seek(0)
            empty = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            seconds = min(self.timeout, request.seconds or self.timeout)
            status = self._run(empty, prompt, out, err, seconds)
            text, complaint = _text(out), _text(err)
        if status:
            said = redact(f"{text}\n{complaint}").strip()[-250:] or "It printed nothing."
            raise Unanswered(f"it ended with status {status}: {said}", billed=True)
        read, written = self.count_tokens(request.messages), estimate_tokens(text)
        return Reply(text, "", "stop", read, written, self.price(read, written) or 0.0)

    def _run(
        self, folder: str, prompt: IO[bytes], out: IO[bytes], err: IO[bytes], seconds: float
    ) -> int:
        try:
            process = subprocess.Popen(
                self.command,
                stdin=prompt,
                stdout=out,
                stderr=err,
                cwd=folder,
                env=self._variables() | {"PWD": folder},
                start_new_session=True,
                preexec_fn=partial(die_with_parent, os.getpid()),
            )
        except (OSError, ValueError) as error:
            raise BadInput(
                f"llm.command cannot start: {error}.\nCheck that it runs from a terminal."
            ) from None
        deadline = time.monotonic() + seconds
        try:
            while time.monotonic() < deadline:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL_SECONDS)
                if max(os.fstat(file.fileno()).st_size for file in (out, err)) > _MOST_BYTES:
                    raise Unanswered(f"it printed over {_MOST_BYTES:,} bytes", billed=True)
                if process.returncode is not None:
                    return process.returncode
            raise Unanswered(f"no reply within {seconds:.3g} s", billed=True)
        finally:
            if process.returncode is None:
                kill_descendants(process.pid)
            kill_group(process.pid)
            process.wait()

    def _variables(self) -> dict[str, str]:
        """The user's own, less their keys and the paths into the project or the study."""
        places = {Path.cwd(), Path(self.folder or "").absolute()}
        hidden = [place for place in places if not Path.home().is_relative_to(place)]
        inside = re.compile("|".join(rf"{re.escape(str(p))}(?![\w.-])" for p in hidden) or "(?!)")
        kept = {}
        for name, value in os.environ.items():
            parts = [part for part in value.split(os.pathsep) if not inside.search(part)]
            ours = name.startswith("LLMRL_") or name == "OLDPWD"
            if name in self.pass_keys:
                kept[name] = value
            elif parts and not (ours or is_secret(name, value)):
                kept[name] = os.pathsep.join(parts)
        return kept


def _split(command: object) -> list[str]:
    if isinstance(command, list) and command:
        return [*map(str, command)]
    try:
        words = shlex.split(str(command or "").replace("\\\n", " "))
    except ValueError as error:
        raise BadInput(f"llm.command cannot be split ({error}).\nCheck its quotes.") from None
    if not words:
        raise BadInput('llm.command is not set.\nGive one such as llm.command="ollama run NAME".')
    for place, word in enumerate(words):
        if _SHELL_WORD.fullmatch(word) and (not place or "=" not in word):
            raise BadInput(
                f"llm.command holds `{shorten(word, 20)}`, and no shell reads it.\n"
                "Export variables first, and put other steps in a script of their own."
            )
    return words


def _pinned(word: str) -> str:
    """Only a word that looks like a path, so that `run` is not taken for a file of that name."""
    with suppress(OSError, RuntimeError, ValueError):  # it is too long for a path, or has no home
        if re.search(r"[./]", word) and (path := Path(word).expanduser()).is_file():
            return str(path.absolute())
    return word


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    text = file.read(_MOST_BYTES).decode("utf-8-sig", errors="replace")
    return without_colours(text).replace("\r\n", "\n").strip()
