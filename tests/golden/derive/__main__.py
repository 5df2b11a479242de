"""Writes the golden files. With --check, fails if they differ from what it would write."""

import importlib
import json
import sys

from contract import SETTINGS
from wire import FILES, GOLDEN, render

for module in (
    "recorded",
    "faults",
    "spellings",
    "streams",
    "parsers",
    "engines",
    "apis",
    "pooling",
    "operators",
    "restream",
    "findings",
    "billing",
    "extensions",
    "native",
    "usages",
    "traces",
):
    importlib.import_module(module)

wanted = {GOLDEN / f"{name}.json": render(file) for name, file in FILES.items()}
wanted[GOLDEN / "settings.json"] = "{" + ",\n ".join(f'"{k}": {json.dumps(v)}' for k, v in SETTINGS.items()) + "}\n"
stale = [path for path, text in wanted.items() if not path.exists() or path.read_bytes() != text.encode()]
if sys.argv[1:] == ["--check"]:
    sys.exit(f"run `python3 tests/golden/derive` to renew {', '.join(map(str, stale))}" if stale else 0)
for path in stale:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(wanted[path].encode())
print(f"{len(FILES)} golden files, {len(stale)} written")
