"""Prints each command, flag, value, exit status and setting that the first binary has and the second lacks."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

UNKNOWN = "no_such_setting"
MAX_DEPTH = 4


def output(binary, arguments, folder):
    env = {"PATH": os.environ["PATH"], "HOME": folder}
    done = subprocess.run([binary, *arguments], env=env, capture_output=True, text=True, timeout=60, check=False)
    return done.stdout + done.stderr


def section(text, title):
    found = re.search(rf"^{re.escape(title)}:\n(.*?)(?=^\S|\Z)", text, re.MULTILINE | re.DOTALL)
    return found[1] if found else ""


def flags(binary, folder, command=()):
    """One line for each fact that `--help` gives, for `command` and all under it."""
    text, name = output(binary, [*command, "--help"], folder), " ".join(("candor", *command))
    yield name
    titles = [
        title for title in re.findall(r"^(\S.*):$", text, re.MULTILINE) if title not in ("Commands", "Exit status")
    ]
    entries = "".join(section(text, title) for title in titles)
    for entry in re.split(r"\n(?= {2,6}[-<\[])", entries.strip("\n")) if entries else []:
        head = re.split(r"\s{2,}", entry.strip())[0]
        names = re.findall(r"(?<![\w<])--?[\w-]+", head) or [head]
        yield from (f"{name} {flag}{' VALUE' if head.endswith('>') and flag != head else ''}" for flag in names)
        yield from (f"{name} {names[-1]} [{note}]" for note in re.findall(r"\[((?:env|default): [^\]=;]*)", entry))
        listed = "".join(re.findall(r"\[possible values: (.*?)\]", entry)).split(", ")
        listed += re.findall(r"^ +- ([\w-]+)", entry, re.MULTILINE)
        yield from (f"{name} {names[-1]} {value}" for value in listed if value)
    statuses = re.findall(r"^ +(\d+) ", section(text, "Exit status"), re.MULTILINE)
    yield from (f"{name} exits with {status}" for status in statuses)
    for child in re.findall(r"^  (\S+)", section(text, "Commands"), re.MULTILINE):
        if child != "help" and len(command) < MAX_DEPTH:
            yield from flags(binary, folder, (*command, child))


def settings(binary, folder, table=()):
    """Each setting under `table`, and each value of an enum. The binary lists them when it refuses an unknown one."""

    def expected(kind, *path):
        file = Path(folder, "candor.toml")
        file.write_text(f'{".".join(path)} = "{UNKNOWN}"')
        refusal = output(binary, ["keys", "list", "--config", file], folder)
        found = re.search(
            rf"`{re.escape('.'.join(path))}` is wrong: unknown {kind} `{UNKNOWN}`, expected (.*)", refusal
        )
        return re.findall(r"`(.*?)`", found[1]) if found else []

    # Some tables, such as `[providers.NAME]`, have a level that the operator names.
    for parent in (table, (*table, "NAME")):
        if names := expected("field", *parent, UNKNOWN):
            break
    for path in ((*parent, name) for name in names):
        yield f"setting {'.'.join(path)}"
        yield from (f"setting {'.'.join(path)} = {value}" for value in expected("variant", *path))
        if len(path) < MAX_DEPTH:
            yield from settings(binary, folder, path)


def facts(binary):
    with tempfile.TemporaryDirectory() as folder:
        return set(flags(binary, folder)), set(settings(binary, folder))


(old_flags, old_settings), (new_flags, new_settings) = map(facts, sys.argv[1:])
if len(old_flags) < 2 or not old_settings:
    sys.exit("The release's help or its settings could not be read.")
breaks = [f"{fact}: is gone" for fact in sorted((old_flags | old_settings) - new_flags - new_settings)]
print(
    *breaks,
    f"{len(old_flags)} facts of the help and {len(old_settings)} of settings compared, {len(breaks)} breaks",
    sep="\n",
)
sys.exit(bool(breaks))
