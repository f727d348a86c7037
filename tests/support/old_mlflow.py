"""A loopback stand-in for an MLflow server that is too old for traces. It keeps runs in memory.

It answers as MLflow 3.3.2 and 2.22.1 do: both give their version and find no traces. 2.22 lacks the
newer route to search for them, which is a 404 in HTML.
"""

import json
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_EMPTY = ("runs/search", "runs/log-batch", "experiments/set-experiment-tag", "traces")
_TRACES_V3 = "/api/3.0/mlflow/traces/search"


class _Handler(BaseHTTPRequestHandler):
    def _answer(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        server, route = self.server, path.removeprefix("/api/2.0/mlflow/")
        asked = json.loads(body) if self.command == "POST" and body else {}
        run_id = asked.get("run_id") or query.rpartition("=")[2]
        run, status, reply = server.runs.get(run_id), 200, {}
        if path == "/version":
            reply = server.version
        elif self.command == "PUT":
            server.files.add(path.rpartition("/artifacts/")[2])
        elif route == "experiments/get-by-name":
            reply = {"experiment": {"experiment_id": "1", "lifecycle_stage": "active"}}
        elif route == "runs/create":
            run_id = uuid.uuid4().hex
            info = {"run_id": run_id, "run_name": asked["run_name"], "status": "RUNNING"}
            info |= {"artifact_uri": f"mlflow-artifacts:/1/{run_id}/artifacts"}
            info |= {"experiment_id": "1", "lifecycle_stage": "active"}
            info["start_time"] = asked["start_time"]
            server.runs[run_id] = {"info": info, "data": {"tags": asked["tags"]}}
            reply = {"run": server.runs[run_id]}
        elif route == "runs/get":
            reply = {"run": run}
        elif route == "runs/update":
            run["info"]["status"] = asked["status"]
            reply = {"run_info": run["info"]}
        elif route == "runs/set-tag":
            run["data"]["tags"].append({"key": asked["key"], "value": asked["value"]})
        elif route not in _EMPTY and not (path == _TRACES_V3 and server.version >= "3"):
            status, reply = 404, "<!doctype html><title>404 Not Found</title>"
        data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PUT = _answer

    def log_message(self, *_):
        pass


@contextmanager
def old_server(version):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.version, server.runs, server.files = version, {}, set()
        server.uri = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
