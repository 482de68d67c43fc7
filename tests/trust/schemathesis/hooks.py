"""Gives three requests in four the ids of real things, so that they get past 404, and keeps each request finite.

It also notes each reply's status, so that `run.py` can tell which operations only ever refused.
"""

import io
import itertools
import os
import tarfile
import threading
import time

import requests
import schemathesis

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="
# Generated bodies and queries seldom have what these operations need, so one request in four is given it.
MESSAGE = {"id": "first", "role": "user", "content": "hello", "parts": [{"type": "text", "text": "hello"}]}
ESSENTIALS = {
    "/ai-sdk/chat": {"id": "chat", "messages": [MESSAGE]},
    "/ag-ui": {"threadId": "thread", "runId": "run", "messages": [MESSAGE], "tools": [], "resume": []},
    "/sessions/{id}/answers": {"answer": "This one."},
    "/sessions/{id}/files/search": {"query": "notes"},
}
# A success uses up what these name, so the next request needs new ids.
CONSUMING = ("/answers", "/approve", "/tool-results", "/previews/{preview_id}", "/undo")
LONG_WAITS = {str(seconds) for seconds in range(2, 3601)}
requests_made = itertools.count()


def call(method, path, body=None, **headers):
    headers["Authorization"] = f"Bearer {os.environ['FUZZ_KEY']}"
    reply = requests.request(method, os.environ["FUZZ_URL"] + path, json=body, headers=headers, timeout=60)
    if reply.status_code != 424:
        reply.raise_for_status()
    return reply.json()


def used_session():
    """One with an image, an edit, a checkpoint, a task and a failure."""
    session_id = call("POST", "/sessions", {"approval_policy": "yolo"})["id"]
    path = f"/sessions/{session_id}"
    turn = call("POST", f"{path}/prompt", {"prompt": "write", "stream": False})
    call("POST", f"{path}/prompt", {"prompt": "look", "images": [{"data": PIXEL}], "stream": False})
    images = [image for message in call("GET", f"{path}/messages")["messages"] for image in message["images"]]
    return {
        "id": session_id,
        "turn_id": turn["turn_id"],
        "blob_id": images[0]["blob_id"],
        "checkpoint_id": call("POST", f"{path}/checkpoints")["checkpoint_id"],
        "task_id": call("POST", f"{path}/tasks", {"command": "echo done"})["task_id"],
        "trace_id": call("POST", f"{path}/prompt", {"prompt": "refuse", "stream": False})["failure"]["trace_id"],
        "path": "notes.txt",
        "provider": "scripted",
    }


def reverted_session():
    ids = used_session()
    return ids | {"revert_id": call("POST", f"/sessions/{ids['id']}/turns/{ids['turn_id']}/revert")["revert_id"]}


def session_with_preview():
    session_id = call("POST", "/sessions")["id"]
    preview = call("POST", f"/sessions/{session_id}/previews", {"port": 3000})
    return {"id": session_id, "preview_id": preview["preview_id"]}


def session_with_terminal():
    """Its program reads whatever is typed, and no key ends it."""
    session_id = call("POST", "/sessions")["id"]
    task = call("POST", f"/sessions/{session_id}/tasks", {"command": "stty raw; cat >/dev/null", "tty": True})
    return {"id": session_id, "task_id": task["task_id"]}


def doomed_session():
    """Its deletion ends a stream that would otherwise go on for ever."""
    session_id = call("POST", "/sessions")["id"]
    threading.Timer(0.3, call, ["DELETE", f"/sessions/{session_id}"]).start()
    return session_id


def waiting_session(prompt, options):
    """One whose turn waits for its client."""
    session_id = call("POST", "/sessions", {"client_tools": [{"name": "editor"}]} | options)["id"]
    path = f"/sessions/{session_id}"
    call("POST", f"{path}/prompt", {"prompt": prompt}, Prefer="respond-async")
    for _ in range(600):
        approvals = call("GET", f"{path}/approvals")["approvals"]
        if approvals:
            return {"id": session_id, "request_id": approvals[0]["request_id"]}
        for message in call("GET", f"{path}/messages")["messages"]:
            if message["tool_calls"] and options:
                return {"id": session_id, "call_id": message["tool_calls"][0]["call_id"]}
        time.sleep(0.05)
    raise TimeoutError("the turn never came to wait")


def admin_ids():
    return {"tenant": "spare", "key_id": call("POST", "/admin/keys", {"tenant": "spare"})["id"]}


def real_ids(operation):
    """Each operation has its own, so that one's deletions and changes leave the others theirs."""
    if os.environ["FUZZ_ROLE"] == "admin":
        return admin_ids()
    if operation.path.endswith(("/approve", "/approvals", "/cancel")):
        return waiting_session("write", {})
    if operation.path.endswith(("/tool-claims", "/tool-results")):
        return waiting_session("delegate", {"approval_policy": "yolo"})
    if operation.path.endswith("/answers"):
        return waiting_session("ask", {"ask_user": True, "approval_policy": "yolo"})
    if operation.path.endswith(("/attach", "/input", "/resize")):
        return session_with_terminal()
    if "/previews" in operation.path:
        return session_with_preview()
    if "/reverts/" in operation.path:
        return reverted_session()
    return used_session()


ids_by_operation = {}


@schemathesis.hook
def before_call(_context, case, **_):
    operation, number = case.operation, next(requests_made)
    if number % 4:
        if operation.label not in ids_by_operation:
            ids_by_operation[operation.label] = real_ids(operation)
        ids = ids_by_operation[operation.label]
        for values in case.path_parameters, case.query, case.body:
            if isinstance(values, dict):
                values.update({name: ids[name] for name in values.keys() & ids.keys()})
        # A real session's stream would never end.
        if operation.path == "/sessions/{id}/events":
            case.query = {**(case.query or {}), "follow": "false"}
        elif operation.path == "/events":
            case.query = {**(case.query or {}), "sessions": doomed_session()}
        elif operation.path.endswith("/files/watch"):
            case.path_parameters = {"id": doomed_session()}
    elif isinstance(case.query, dict) and str(case.query.get("wait_seconds")) in LONG_WAITS:
        # schemathesis also uses ids from earlier replies, such as that of a terminal which never ends.
        case.query["wait_seconds"] = 1
    if number % 4 == 1 and operation.path in ESSENTIALS:
        values = case.query if operation.method.upper() == "GET" else case.body
        if isinstance(values, dict):
            values.update(ESSENTIALS[operation.path])


@schemathesis.hook
def after_call(_context, case, response):
    with open(os.environ["FUZZ_REPLIES"], "a") as replies:
        print(response.status_code, case.operation.label, file=replies)
    if response.status_code < 300 and case.operation.path.endswith(CONSUMING):
        ids_by_operation.pop(case.operation.label, None)


@schemathesis.serializer("application/x-tar")
def as_tar(_context, value):
    """An archive of one file, which is named after the generated value and holds it."""
    text, archive = ascii(value), io.BytesIO()
    member = tarfile.TarInfo(text.strip("'")[:300])
    member.size = len(text)
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(member, io.BytesIO(text.encode()))
    return archive.getvalue()
