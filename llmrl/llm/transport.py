"""One request through LiteLLM, and what its failure means."""

import json
import logging
import os
import re
import threading
import time
import warnings
from collections.abc import Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache
from typing import Any

from llmrl.core.text import shorten
from llmrl.keys.redaction import redact


@dataclass
class RequestError(Exception):
    """`status` is None where no error came back over HTTP.

    `billed` is False only where the model cannot have run. `generated` is a reply that the
    server itself found wrong.
    """

    message: str
    status: int | None = None
    wait: float | None = None
    billed: bool = True
    generated: str = ""


@cache
def load_litellm() -> Any:
    """LiteLLM, set to contact nothing but the model and to print nothing."""
    import litellm

    if "LITELLM_LOG" not in os.environ:  # its log does not pass through `redact`
        logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", r".*`ReadOnly` qualifier|Pydantic serializer", UserWarning)
    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    return litellm


def translated(arguments: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """These settings as the provider will get them. LiteLLM renames some, and drops others."""
    provider, _, model = arguments["model"].partition("/")
    settings = {name: arguments[name] for name in names if name in arguments}
    with suppress(Exception):  # the request itself will show what is wrong
        found: dict[str, Any] = _litellm_for(arguments["model"]).get_optional_params(
            model, custom_llm_provider=provider, drop_params=True, **settings
        )
        return found
    return settings


def _litellm_for(model: str) -> Any:
    litellm = load_litellm()
    if model.startswith("ollama_chat/"):
        # LiteLLM asks localhost:11434 about a model that it does not know, whatever api_base is.
        entry = {"litellm_provider": "ollama_chat", "mode": "chat"}
        free = {"input_cost_per_token": 0.0, "output_cost_per_token": 0.0}
        litellm.model_cost.setdefault(model, entry | free)
    return litellm


def send(arguments: Mapping[str, Any], seconds: float) -> Any:
    """LiteLLM's response to exactly one request. Raises `RequestError`."""
    litellm = _litellm_for(arguments["model"])
    response: Future[Any] = Future()

    def run() -> None:
        try:
            response.set_result(
                litellm.completion(**arguments, timeout=seconds, max_retries=0, drop_params=True)
            )
        except Exception as error:  # LiteLLM's errors have no common base
            response.set_exception(error)

    # LiteLLM's timeout is for each read, so a server that trickles bytes would never meet it.
    threading.Thread(target=run, daemon=True).start()
    if not wait([response], seconds).done:
        raise RequestError(f"no reply within {seconds:.3g} s")
    if error := response.exception():
        raise _explain(error, seconds)
    return response.result()


def _explain(error: BaseException, seconds: float) -> RequestError:
    """LiteLLM reports a dropped connection as status 500, so the truth is in the causes."""
    import httpx

    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and cause not in causes:
        causes.append(cause)
    for cause in causes:
        if isinstance(cause, httpx.HTTPStatusError):
            return _from_response(cause.response)
        if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
            return RequestError(f"cannot connect ({_quote(cause)})", billed=False)
        if isinstance(cause, httpx.TimeoutException):
            return RequestError(f"no reply within {seconds:.3g} s")
        if isinstance(cause, httpx.TransportError):
            return RequestError(f"the connection dropped ({_quote(cause)})")
        if isinstance(cause, json.JSONDecodeError):
            return RequestError("the server's response is not JSON")
    # With no exchange behind them, these are LiteLLM's own objections to the request.
    status = getattr(error, "status_code", None)
    if status in (400, 401, 403, 404) or any(isinstance(c, ImportError) for c in causes):
        return RequestError(
            _quote(error), status if status in (401, 403, 404) else 400, billed=False
        )
    return RequestError(f"the server's response cannot be read ({_quote(error)})")


def _from_response(response: Any) -> RequestError:
    status, body = response.status_code, response.text
    error = _error_in(body)
    # A gateway can give up on a model that goes on to finish, and to charge.
    billed = status in (408, 502, 504, 524)
    wait = _retry_after(response.headers, body)
    message, generated = _quote(error.get("message") or body), error.get("failed_generation")
    # The real cause is often beside the message: in a back end's error, a code or a quota's id.
    if isinstance(extra := error.get("metadata"), dict) and (raw := extra.get("raw")):
        raw = raw if isinstance(raw, str) else json.dumps(raw)
        message += f": {_quote(_error_in(raw).get('message') or raw)}"
    quotas = re.findall(r'"quotaId":\s*"([\w-]+)"', body)
    codes = [
        code for code in (error.get("type"), error.get("code"), *quotas) if isinstance(code, str)
    ]
    message += f" ({_quote(', '.join(dict.fromkeys(codes)))})" if codes else ""
    return RequestError(f"HTTP {status}: {message}", status, wait, billed, str(generated or ""))


def _error_in(body: str) -> dict[str, Any]:
    with suppress(ValueError, LookupError, AttributeError, RecursionError):
        data = json.loads(body)
        data = data[0] if isinstance(data, list) else data
        error = data.get("error", data)
        return error if isinstance(error, dict) else {"message": error}
    return {}


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    """Seconds or a date in the header. Gemini puts it in the body instead."""
    in_body = re.search(r'"retryDelay":\s*"([\d.]+)s"', body)
    asked = headers.get("retry-after", in_body[1] if in_body else "").strip()
    if re.fullmatch(r"\d+(\.\d+)?", asked):
        return float(asked)
    try:
        return max(round(parsedate_to_datetime(asked).timestamp() - time.time(), 1), 0.0)
    except (ValueError, OverflowError):
        return None


def _quote(problem: object) -> str:
    """Masked before it is shortened, as half of a key would no longer be found."""
    return shorten(redact(str(problem)).partition("\nTraceback")[0], 500)
