"""Makes the least request that each route of a server's OpenAPI description would accept."""

import json
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

PATH = "/openapi.json"
_MAX_DEPTH = 8
_PLAIN = {"string": "a", "integer": 1, "number": 1, "boolean": False}


class Request(NamedTuple):
    method: str
    path: str
    body: str = ""


def least_requests(description: bytes) -> list[Request]:
    """GET comes first, since a POST may change the server. Routes that name an item get none."""
    try:
        document = json.loads(description)
        return [
            request
            for method in ("get", "post")
            for path, route in sorted(document["paths"].items())
            if method in route and "{" not in path
            if (request := _request(document, method, path))
        ]
    except (ValueError, LookupError, TypeError, AttributeError):
        return []  # Some servers answer every path with one page.


def _request(document: Any, method: str, path: str) -> Request | None:
    operation = document["paths"][path][method]
    query = {
        parameter["name"]: _least(document, parameter.get("schema", {}))
        for parameter in operation.get("parameters", ())
        if parameter.get("required") and parameter.get("in") == "query"
    }
    target = quote(path) + (f"?{urlencode(query)}" if query else "")
    content = operation.get("requestBody", {}).get("content")
    if not content:
        return Request(method.upper(), target)
    if "application/json" not in content:
        return None
    body = _least(document, content["application/json"].get("schema", {}))
    return Request(method.upper(), target, json.dumps(body))


def _least(document: Any, schema: Any, depth: int = 0) -> Any:
    if depth > _MAX_DEPTH:
        return None
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        named = document.get("components", {}).get("schemas", {}).get(name, {})
        return _least(document, named, depth + 1)
    if "const" in schema:
        return schema["const"]
    if given := schema.get("enum"):
        return given[0]
    if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return _least(document, choices[0], depth + 1)
    if schema.get("type") == "array":
        return [_least(document, schema.get("items", {}), depth + 1)]
    if (kind := str(schema.get("type"))) in _PLAIN:
        return _PLAIN[kind]
    fields = schema.get("properties", {})
    required = schema.get("required", ())
    return {name: _least(document, fields.get(name, {}), depth + 1) for name in required}
