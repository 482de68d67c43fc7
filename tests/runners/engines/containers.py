"""What the stand-ins for `docker` and `kubectl` share: volumes, and containers that run the real binary.

A container has its own process and mount namespaces, and its own loopback address, which its name gets in the file
`hosts`. Limits and security options are recorded and not applied. All state is in the folder that ENGINE names.
"""

import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

ROOT = Path(os.environ["ENGINE"])
DOCKERFILE = (Path(__file__).parents[3] / "Dockerfile").read_text().replace("\\\n", "")
MOUNT = 'mount -t tmpfs none "${1%/*}" && mkdir "$1" && mount --bind "$0" "$1" && shift && exec "$@"'

with open(ROOT / "calls", "a") as calls:
    calls.write(" ".join(sys.argv[1:]) + "\n")
if (ROOT / "down").exists():
    sys.exit("the engine cannot be reached")


def instruction(name):
    return re.search(f"^{name} (.*)", DOCKERFILE, re.MULTILINE)[1]


def wait_until(what, check):
    deadline = time.monotonic() + 50
    while not check():
        if time.monotonic() > deadline:
            sys.exit(f"timed out waiting until {what}")
        time.sleep(0.05)


def volume(name):
    return ROOT / "volumes" / name


class Container:
    def __init__(self, name):
        self.folder = ROOT / "containers" / name

    def exists(self):
        return self.folder.exists()

    def spec(self):
        return json.loads((self.folder / "spec").read_text())

    def is_running(self):
        with open(self.folder / "lock") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                return False
            except BlockingIOError:
                return True

    def run(self, spec, host, args, env, source, target, restarts):
        assert volume(source).exists(), f"no volume {source}"
        one, two, three = hashlib.sha256(host.encode()).digest()[:3]
        address = f"127.{one % 250 + 1}.{two}.{three % 250 + 1}"
        with open(ROOT / "hosts", "a") as hosts:
            hosts.write(f"{address} {host}\n")
        env = dict(pair.split("=") for pair in instruction("ENV").split()) | env | {"PATH": os.environ["PATH"]}
        self.folder.mkdir()
        (self.folder / "spec").write_text(json.dumps(spec | {"address": address, "env": env}))
        program, *first = json.loads(instruction("ENTRYPOINT"))
        assert program == "candor"
        command = ["unshare", "--mount", "--pid", "--kill-child", "--mount-proc"]
        command += ["--map-root-user"] if os.geteuid() else []
        command += ["sh", "-c", MOUNT, volume(source), target, os.environ["BINARY"], *first]
        command += [word.replace("0.0.0.0", address) for word in args]
        with open(self.folder / "lock", "w") as lock, open(self.folder / "log", "w") as log:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if os.fork() == 0:
                try:
                    os.setsid()
                    os.dup2(log.fileno(), 1)
                    os.dup2(log.fileno(), 2)
                    self.supervise(command, env, restarts)
                finally:
                    os._exit(0)

    def supervise(self, command, env, restarts):
        """It ends when the file `end` appears, or the test's folder goes."""

        def is_wanted():
            return self.exists() and not (self.folder / "end").exists()

        while is_wanted():
            process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL)
            try:
                (self.folder / "pid").write_text(f"{process.pid}\n")
                while is_wanted() and process.poll() is None:
                    time.sleep(0.05)
            finally:
                process.kill()
                process.wait()
            if not restarts:
                return

    def answers(self, port, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            return opener.open(f"http://{self.spec()['address']}:{port}{path}", timeout=10).status == 200
        except OSError:
            return False

    def passes_health_check(self):
        spec = self.spec()
        check = instruction("HEALTHCHECK").split("CMD ")[1].replace("127.0.0.1", spec["address"])
        return subprocess.run(["sh", "-c", check], env=spec["env"], check=False).returncode == 0

    def remove(self):
        (self.folder / "end").touch()
        wait_until("the container has ended", lambda: not self.is_running())
        shutil.rmtree(self.folder)
