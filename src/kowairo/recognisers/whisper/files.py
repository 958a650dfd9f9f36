"""A model's files, wherever they are."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

type Files = Callable[[str], Path | None]  # one by its name, if the model has it


def read_json(file: Path | None) -> dict[str, Any]:
    return dict(json.loads(file.read_bytes())) if file else {}
