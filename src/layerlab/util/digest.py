"""Short, stable ids. Stored results are keyed by them, so the method must never change."""

import hashlib
import json


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
