"""LLM calls as MLflow traces.

They are built by hand: MLflow's tracer is global, picks its own ids and imports litellm.
"""

import json
from dataclasses import asdict
from typing import Any

from llmrl.core.text import shorten
from llmrl.llm.interface import Call
from llmrl.report.mlflow.artifacts import laid_out

UNSUPPORTED = "None: they need an MLflow server of 3.4 or later. Prompts are in the runs' files."


def is_unsupported(error: Exception) -> bool:
    """Before 3.4 a server takes no spans, and before 3 it lacks the routes for these traces."""
    missing = getattr(error, "error_code", "") in ("ENDPOINT_NOT_FOUND", "NOT_IMPLEMENTED")
    return missing or isinstance(error, NotImplementedError)


def written(client: Any, experiment: str, run_id: str) -> set[str]:
    """The ids of a run's whole traces."""
    ids: set[str] = set()
    token = None
    while True:
        page = client.search_traces(
            locations=[experiment], run_id=run_id, include_spans=False, page_token=token
        )
        ids |= {trace.info.trace_id for trace in page}
        if not (token := page.token):
            return ids


def write(uri: str, experiment: str, run_id: str, trace_id: str, call: Call) -> None:
    """Store one call. It is linked to its run last, so `written` never counts half a trace."""
    from mlflow.entities import Span, TraceInfo, TraceLocation, TraceState
    from mlflow.tracing.client import TracingClient

    asked = f"cycle {call.cycle}" if call.cycle >= 0 else f"comparison {(1 - call.cycle) // 2}"
    reply, name = call.reply, f"{asked}, attempt {call.attempt}"
    said = asdict(reply) | {"text": laid_out(reply.text), "reasoning": laid_out(reply.reasoning)}
    usage = {
        "input_tokens": reply.prompt_tokens,
        "output_tokens": reply.reply_tokens,
        "total_tokens": reply.prompt_tokens + reply.reply_tokens,
    }
    attributes = {
        "mlflow.traceRequestId": trace_id,
        "mlflow.spanType": "LLM",
        # Nested, and not shaped like a chat: the UI renders bare strings and chats as Markdown,
        # and would fetch any image that a reply names.
        "mlflow.spanInputs": {"turns": [{m.role: laid_out(m.content)} for m in call.messages]},
        "mlflow.spanOutputs": {"reply": {k: v for k, v in said.items() if v != ""}},
        "model": call.model,
    }
    span = Span.from_dict(
        {
            "trace_id": trace_id,
            "span_id": trace_id[-16:],
            "parent_span_id": None,
            "name": name,
            "start_time_unix_nano": int(call.started * 1e9),
            "end_time_unix_nano": int((call.started + call.seconds) * 1e9),
            "status": {"code": "STATUS_CODE_OK"},
            "attributes": {key: json.dumps(value) for key, value in attributes.items()},
        }
    )
    info = TraceInfo(
        trace_id=trace_id,
        trace_location=TraceLocation.from_experiment_id(experiment),
        request_time=int(call.started * 1000),
        execution_duration=int(call.seconds * 1000),
        state=TraceState.OK,
        request_preview=name,
        response_preview=shorten(reply.text, 500),
        trace_metadata={
            "mlflow.sourceRun": run_id,
            "mlflow.trace_schema.version": "3",
            "mlflow.trace.tokenUsage": json.dumps(usage),
        },
        tags={"mlflow.traceName": name, "cycle": str(call.cycle), "model": shorten(call.model)},
    )
    client = TracingClient(uri)
    client.log_spans(experiment, [span])
    client.start_trace(info)
