#!/usr/bin/env python3
"""Print, as JSON, the routes that take work and the reasoning parsers in a vLLM wheel. None of its code is run."""

import ast
import json
import sys
import zipfile
from collections.abc import Iterator

# The methods of FastAPI's routers that declare a route, with the HTTP method that each implies.
DECLARATIONS = {"post": "POST", "put": "PUT", "websocket": "WEBSOCKET", "api_route": "GET", "add_api_route": "GET"}
PARSER_TABLE = "_REASONING_PARSERS_TO_REGISTER"


def routes(module: ast.Module) -> Iterator[str]:
    """Each `METHOD /path` of a module, apart from GETs."""
    for node in ast.walk(module):
        match node:
            case ast.Call(func=ast.Attribute(attr=name), args=[ast.Constant(value=str(path)), *_]) if (
                name in DECLARATIONS and path.startswith("/")
            ):
                listed = [ast.literal_eval(keyword.value) for keyword in node.keywords if keyword.arg == "methods"]
                methods = listed[0] if listed else [DECLARATIONS[name]]
                yield from (f"{method} {path}" for method in methods if method != "GET")


def parsers(module: ast.Module) -> Iterator[str]:
    for node in ast.walk(module):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=table) if name == PARSER_TABLE:
                yield from ast.literal_eval(table)


def main() -> None:
    try:
        with zipfile.ZipFile(sys.argv[1]) as wheel:
            files = [name for name in wheel.namelist() if name.startswith(("vllm/entrypoints/", "vllm/reasoning/"))]
            modules = [ast.parse(wheel.read(name), name) for name in files if name.endswith(".py")]
    except (OSError, zipfile.BadZipFile) as error:
        sys.exit(f"cannot read {sys.argv[1]} as a wheel: {error}")
    found = {kind.__name__: sorted({name for module in modules for name in kind(module)}) for kind in (routes, parsers)}
    if missing := [kind for kind, names in found.items() if not names]:
        sys.exit(f"{sys.argv[1]} has no {' or '.join(missing)} where vLLM has kept them; is it a wheel of vLLM?")
    print(json.dumps(found))


if __name__ == "__main__":
    main()
