"""Prints each public item of the first folder of rustdoc JSON that the second lacks, or has with another signature.

`cargo-semver-checks` compares no types, and takes an item that is re-exported from another crate for gone. This covers
both. Structs and enums may grow.
"""

import json
import sys
from pathlib import Path

IGNORED = {"id", "has_body", "is_const", "value", "expr", "is_literal", "const", "lifetime", "outlives", "modifier"}
WRAPPERS = {"borrowed_ref", "slice", "tuple", "impl_trait", "dyn_trait"}
TYPES = {"struct", "enum", "trait"}
# These belong to the compiler, and no program can name them.
UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"}


class Workspace:
    def __init__(self, folder, released=None):
        self.crates = {file.stem: json.loads(file.read_text()) for file in Path(folder).glob("*.json")}
        self.ids = {
            (tuple(known["path"]), known["kind"]): (crate, crate["index"][key])
            for crate in self.crates.values()
            for key, known in crate["paths"].items()
            if key in crate["index"]
        }
        self.items = [found for crate in self.crates.values() for found in self.members(crate, [crate["root"]], "")]
        # A type goes by a path that the release exported, wherever it has moved and whatever it is called now.
        self.names: dict[int, str] = {}
        for path, _, item in sorted(self.items, key=lambda found: found[0]):
            if TYPES & item["inner"].keys() and (released is None or path in released.names.values()):
                self.names.setdefault(id(item), path)

    def find(self, crate, item_id):
        """The crate of the workspace that defines this item, and the item."""
        if item := crate["index"].get(str(item_id)):
            return crate, item
        known = crate["paths"].get(str(item_id), {"path": [], "kind": ""})
        return self.ids.get((tuple(known["path"]), known["kind"]), (crate, None))

    def members(self, crate, ids, path):
        for home, item in (self.find(crate, item_id) for item_id in ids):
            if item:
                yield from self.walk(home, item, path, item["name"])

    def walk(self, crate, item, parent, name):
        """`item` and all within it, each with its path and its crate."""
        ((kind, inner),) = item["inner"].items()
        path = "::".join(filter(None, (parent, name)))
        if kind == "use":
            home, target = self.find(crate, inner["id"])
            if target:
                yield from self.walk(home, target, parent, None if inner["is_glob"] else inner["name"])
            else:
                yield f"{parent}::{inner['name']}", crate, item
        elif kind == "module" or (kind == "impl" and not inner["trait"]):
            yield from self.members(crate, inner["items"], path)
        elif kind == "impl":
            trait = inner["trait"]["path"].split("::")[-1]
            if not (inner["blanket_impl"] or inner["is_negative"] or trait in UNSTABLE_TRAITS):
                yield f"{parent} as {trait}", crate, item
        else:
            yield path, crate, item
            if kind in (*TYPES, "variant"):
                children = (
                    fields(inner)[1] + inner.get("variants", []) + inner.get("items", []) + inner.get("impls", [])
                )
                yield from self.members(crate, children, path)

    def text(self, crate, node):
        """A type or a signature, with no ids, lifetimes or names of parameters."""
        if isinstance(node, list):
            return ", ".join(filter(None, (self.text(crate, part) for part in node)))
        if not isinstance(node, dict):
            return str(node or "")
        if "path" in node:
            home, item = self.find(crate, node["id"])
            arguments = self.text(crate, node["args"])
            if item and "type_alias" in item["inner"] and not arguments:
                return self.text(home, item["inner"]["type_alias"]["type"])
            name = self.names.get(id(item)) or crate["paths"].get(str(node["id"]), {"path": [node["path"]]})["path"][-1]
            return f"{name}<{arguments}>" if arguments else name
        if "is_c_variadic" in node:
            return f"({self.text(crate, [kind for _, kind in node['inputs']])}) -> {self.text(crate, node['output'])}"
        if isinstance(node.get("kind"), dict) and node["kind"].get("type", {}).get("is_synthetic"):
            return ""  # An `impl Trait` argument, which the inputs have too.
        parts = {key: self.text(crate, value) for key, value in node.items() if key not in IGNORED}
        shown = lambda key, text: key if node[key] is True else f"{key}({text})" if key in WRAPPERS else text
        return " ".join(shown(key, text) for key, text in parts.items() if text)

    def signature(self, crate, item):
        ((kind, inner),) = item["inner"].items()
        if kind in (*TYPES, "variant"):
            return f"{kind} {fields(inner)[0]} {self.text(crate, inner.get('generics'))}"
        if kind == "impl":
            return f"impl {self.text(crate, inner['trait'])} for {self.text(crate, inner['for'])}"
        return "an item of another crate" if kind == "use" else f"{kind} {self.text(crate, inner)}"

    def exports(self):
        found: dict[str, set] = {}
        for path, crate, item in self.items:
            found.setdefault(path, set()).add(self.signature(crate, item))
        return found


def fields(inner):
    """The form of a struct or a variant that has no list of fields, or else its public fields."""
    shape = inner.get("kind", "")
    if isinstance(shape, str):
        return shape, []
    (ids,) = shape.values()
    return "", ids["fields"] if isinstance(ids, dict) else ids


release = Workspace(sys.argv[1])
old, new = release.exports(), Workspace(sys.argv[2], release).exports()
if not old:
    sys.exit("The release has no rustdoc JSON.")
breaks = [
    f"{path}: is gone" if path not in new else f"{path}\n  was {' | '.join(was)}\n  is  {' | '.join(new[path])}"
    for path, was in sorted(old.items())
    if not was <= new.get(path, set())
]
print(*breaks, f"{len(old)} items compared, {len(breaks)} breaks", sep="\n")
sys.exit(bool(breaks))
