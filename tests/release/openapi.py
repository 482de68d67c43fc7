"""Prints what a client of the first OpenAPI file can no longer rely on in the second.

A request must accept all that it did. A reply must still have every field, with its type. Enums and unions may grow.
"""

import sys

import yaml

METHODS = ("get", "put", "post", "delete", "patch", "head", "options")
LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")


def variants(api, schema):
    """The plain schemas that `schema` allows, with references followed and `allOf` merged."""
    if not isinstance(schema, dict):
        return [{}]
    own = {key: value for key, value in schema.items() if key not in ("$ref", "allOf", "oneOf", "anyOf")}
    found = [{**own, "type": kind} for kind in own["type"]] if isinstance(own.get("type"), list) else [own]
    factors = [variants(api, part) for part in schema.get("allOf", [])]
    if "$ref" in schema:
        factors.append(variants(api, resolve(api, schema)))
    if choices := schema.get("oneOf", schema.get("anyOf")):
        factors.append([variant for choice in choices for variant in variants(api, choice)])
    for factor in factors:
        found = [merge(left, right) for left in found for right in factor]
    return found


def resolve(api, node):
    if "$ref" not in node:
        return node
    for key in node["$ref"].split("/")[1:]:
        api = api[key]
    return api


def merge(left, right):
    return {
        **right,
        **left,
        "properties": {**right.get("properties", {}), **left.get("properties", {})},
        "required": right.get("required", []) + left.get("required", []),
    }


class Comparison:
    def __init__(self, old, new):
        self.old, self.new = old, new

    def schemas(self, old, new, place, is_request, above=()):
        if (id(old), id(new)) in above:  # A schema that contains itself.
            return
        above += ((id(old), id(new)),)
        olds, news = variants(self.old, old), variants(self.new, new)
        for was in olds:
            candidates = [now for now in news if now.get("type") in (was.get("type"), None)]
            attempts = [list(self.variant(was, now, place, is_request, above)) for now in candidates]
            yield from min(attempts, key=len, default=[f"{place}: is no longer {was.get('type')}"])
        kinds = {was.get("type") for was in olds}
        if not is_request and None not in kinds:
            yield from (f"{place}: may now be {kind}" for kind in {now.get("type") for now in news} - kinds)

    def variant(self, was, now, place, is_request, above):
        if "enum" in now:
            yield from (
                f"{place}: lost {value}" for value in was.get("enum", ["free text"]) if value not in now["enum"]
            )
        for name, field in was.get("properties", {}).items():
            if name in now.get("properties", {}):
                yield from self.schemas(field, now["properties"][name], f"{place}.{name}", is_request, above)
            else:
                yield f"{place}.{name}: is gone"
        for key in ("items", "additionalProperties"):
            if isinstance(was.get(key), dict):
                yield from self.schemas(was[key], now.get(key), f"{place}[]", is_request, above)
        required, required_now = set(was.get("required", [])), set(now.get("required", []))
        if not is_request:
            yield from (f"{place}.{name}: may now be absent" for name in required - required_now)
            return
        yield from (f"{place}.{name}: is now required" for name in required_now - required)
        tighter = [key for key in LOWER_BOUNDS if key in now and now[key] > was.get(key, float("-inf"))]
        tighter += [key for key in UPPER_BOUNDS if key in now and now[key] < was.get(key, float("inf"))]
        tighter += [key for key in ("pattern", "format") if key in now and now[key] != was.get(key)]
        tighter += [key for key in ("default",) if key in was and was[key] != now.get(key)]
        yield from (f"{place}: {key} was {was.get(key)} and is {now.get(key)}" for key in tighter)

    def content(self, was, now, place, is_request):
        for media, body in was.get("content", {}).items():
            if media not in now.get("content", {}):
                yield f"{place}: lost {media}"
            else:
                yield from self.schemas(body.get("schema"), now["content"][media].get("schema"), place, is_request)

    def operation(self, was, now, place):
        if was.get("operationId") != now.get("operationId"):
            yield f"{place}: its operationId changed"
        olds, news = parameters(self.old, was), parameters(self.new, now)
        for name, parameter in news.items():
            if parameter.get("required") and not olds.get(name, {}).get("required"):
                yield f"{place} {name}: is now required"
        for name, parameter in olds.items():
            if name in news:
                yield from self.schemas(parameter["schema"], news[name]["schema"], f"{place} {name}", True)
            else:
                yield f"{place} {name}: is gone"
        body, body_now = was.get("requestBody", {}), now.get("requestBody", {})
        if body_now.get("required") and not body.get("required"):
            yield f"{place}: a body is now required"
        yield from self.content(body, body_now, f"{place} body", True)
        for status, reply in was["responses"].items():
            if status not in now["responses"]:
                yield f"{place} {status}: is gone"
                continue
            reply, reply_now = resolve(self.old, reply), resolve(self.new, now["responses"][status])
            lost = reply.get("headers", {}).keys() - reply_now.get("headers", {}).keys()
            yield from (f"{place} {status}: lost the header {name}" for name in lost)
            yield from self.content(reply, reply_now, f"{place} {status}", False)

    def breaks(self):
        news = operations(self.new)
        for place, was in operations(self.old).items():
            yield from self.operation(was, news[place], place) if place in news else [f"{place}: is gone"]
        # Generated clients have a type for each name.
        lost = self.old["components"]["schemas"].keys() - self.new["components"]["schemas"].keys()
        yield from (f"schema {name}: is gone" for name in lost)


def parameters(api, operation):
    resolved = (resolve(api, parameter) for parameter in operation.get("parameters", []))
    return {f"{parameter['in']} {parameter['name']}": parameter for parameter in resolved}


def operations(api):
    paths = api["paths"].items()
    return {f"{method.upper()} {path}": item[method] for path, item in paths for method in METHODS if method in item}


def load(path):
    with open(path) as file:
        return yaml.safe_load(file)


old, new = map(load, sys.argv[1:])
breaks = sorted(set(Comparison(old, new).breaks()))
print(*breaks, f"{len(operations(old))} operations compared, {len(breaks)} breaks", sep="\n")
sys.exit(bool(breaks))
