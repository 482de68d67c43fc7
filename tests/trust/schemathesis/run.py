"""Starts a throwaway server and a scripted model, and runs schemathesis: once as a tenant, and once as an admin.

A tenant's commands are sandboxed and it has no folder, so generated commands and paths reach nothing of this machine.
The admin comes last, because the policies that it generates could change that.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import requests

HERE = Path(__file__).resolve().parent
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]
ADMIN_PATHS = "^/(admin|metrics)"
LIMITS = {"requests_per_minute": 1_000_000, "running_turns": 1000}
START_SECONDS = 60
RUN_SECONDS = 1800
CALLS = {
    "write": ("file_write", {"path": "notes.txt", "content": "notes\n"}),
    "delegate": ("editor", {}),
    "ask": ("ask_user", {"question": "Which?"}),
}


class Model(BaseHTTPRequestHandler):
    """Refuses the prompt `refuse`, makes a call for `write`, `delegate` and `ask`, and otherwise says a word."""

    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]
        prompt = str(last["content"]) if last["role"] == "user" else ""
        if "refuse" in prompt:
            return self.send_error(401)
        delta: dict = {"content": "Done."}
        if prompt in CALLS:
            name, arguments = CALLS[prompt]
            function = {"name": name, "arguments": json.dumps(arguments)}
            delta = {"tool_calls": [{"index": 0, "id": "call", "function": function}]}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        chunk = json.dumps({"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]})
        self.wfile.write(f"data: {chunk}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_):
        pass


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until_ready(url, server):
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            return requests.get(f"{url}/readyz", timeout=5).raise_for_status()
        except requests.RequestException:
            time.sleep(0.1)
    sys.exit("the server did not start")


def fuzz(url, role, key, paths, folder):
    command: list[str | Path] = [
        Path(sys.executable).with_name("schemathesis"), "run", HERE.parents[2] / "openapi.yaml",
        f"--url={url}", f"--header=Authorization: Bearer {key}", f"--checks={','.join(CHECKS)}", paths,
        "--phases=examples,coverage,fuzzing", "--max-examples=25", "--seed=1", "--request-timeout=30",
        "--max-redirects=0", "--continue-on-failure", "--no-shrink", "--generation-database=none",
        "--suppress-health-check=all", *sys.argv[1:],
    ]  # fmt: skip
    variables = {"SCHEMATHESIS_HOOKS": str(HERE / "hooks.py"), "PYTHONDONTWRITEBYTECODE": "1"}
    variables |= {"FUZZ_URL": url, "FUZZ_ROLE": role, "FUZZ_KEY": key, "FUZZ_REPLIES": f"{folder}/replies"}
    return subprocess.run(command, cwd=folder, env=os.environ | variables, timeout=RUN_SECONDS, check=False).returncode


def never_reached(folder):
    """The operations that refused every request, so that the run says nothing of their work."""
    statuses: dict[str, set[int]] = {}
    for line in Path(folder, "replies").read_text().splitlines():
        status, operation = line.split(" ", 1)
        statuses.setdefault(operation, set()).add(int(status))
    # A WebSocket's route answers 426 when nothing is missing but the handshake, which schemathesis cannot make.
    refusing = {operation: seen for operation, seen in statuses.items() if min(seen) >= 400 and 426 not in seen}
    print(f"{len(statuses) - len(refusing)} of {len(statuses)} operations had a success.")
    return [f"{operation} only answered {sorted(seen)}" for operation, seen in refusing.items()]


def main(folder):
    model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    binary, listen = os.environ["CANDOR_BIN"], f"127.0.0.1:{free_port()}"
    url = f"http://{listen}"
    settings = {
        "PATH": os.environ["PATH"],
        "CANDOR_LISTEN": listen,
        "CANDOR_DATA_DIR": f"{folder}/data",
        "CANDOR_AUTH_REQUIRED": "true",
        "CANDOR_SECRET_KEY": secrets.token_hex(32),
        "CANDOR_MODEL": "scripted/model",
        "CANDOR_PROVIDERS__SCRIPTED__API": "openai-chat",
        "CANDOR_PROVIDERS__SCRIPTED__BASE_URL": f"http://127.0.0.1:{model.server_port}/v1",
        "CANDOR_CLUSTER_DRAIN_MS": "1000",
    }

    def key(*role):
        return subprocess.check_output([binary, "keys", "create", *role], env=settings, text=True).strip()

    tenant, admin = key("--tenant", "fuzzed"), key("--admin")
    log = Path(folder, "log")
    with subprocess.Popen([binary, "serve"], env=settings, stderr=log.open("w")) as server:
        try:
            wait_until_ready(url, server)
            as_admin = {"Authorization": f"Bearer {admin}"}
            requests.put(f"{url}/admin/tenants/fuzzed", json={"limits": LIMITS}, headers=as_admin).raise_for_status()
            failed = fuzz(url, "tenant", tenant, f"--exclude-path-regex={ADMIN_PATHS}", folder)
            failed |= fuzz(url, "admin", admin, f"--include-path-regex={ADMIN_PATHS}", folder)
        finally:
            server.terminate()
    panics = [line for line in log.read_text().splitlines() if "panic" in line]
    faults = panics + never_reached(folder)
    print(*faults, sep="\n")
    return bool(failed or faults or server.returncode)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(scratch))
