"""Keeps the environment's keys and passwords out of logs and errors."""

import os
import re

HIDDEN = "[hidden]"
SECRET_NAME = re.compile(r"(^|_)(KEY|TOKEN|SECRET|PASSWORD)($|_)|PGPASSWORD")
URL_PASSWORD = re.compile(r"(://[^:/@\s]*:)([^@\s]+)(@)")
ACCESS_TOKEN = re.compile(r"tercel_[0-9a-f]{8}_[\w-]+")
# A shorter value is likely to be an ordinary word or number too.
SHORTEST_SECRET = 8


def without_secrets(text: str) -> str:
    secrets = []
    for name, value in os.environ.items():
        secrets += [match[2] for match in URL_PASSWORD.finditer(value)]
        secrets += [value] if SECRET_NAME.search(name) else []
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, HIDDEN)
    return ACCESS_TOKEN.sub(HIDDEN, URL_PASSWORD.sub(rf"\1{HIDDEN}\3", text))
