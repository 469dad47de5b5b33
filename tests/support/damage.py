"""Seeded damage to the files that describe a data set."""

import json
import os
import random
import re

from tercel_core.errors import TercelError
from tests.support.reading import read

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "40"))
PIECES = [
    *(
        b"",
        b"\0",
        b"\xff",
        b"\n",
        b"\r",
        b",",
        b";",
        b'"',
        b" ",
        b"/",
        b"..",
        b"<",
        b"&",
        b":",
        b"#",
    ),
    *(b"[", b"{", b"[]", b"{}", b'""', b"null", b"true", b"NaN", b"-1", b"1e999", b"9" * 5000),
    *("²".encode(), "٣".encode(), b'"\\ud800"', b"[" * 2000, b"*a", b"0.5"),
]


def damaged(content, rng):
    words = [match.span() for match in re.finditer(rb'"[^"]*"|[\w.]+', content)] or [(0, 0)]
    at = rng.randrange(len(content) + 1)
    start, end = rng.choice([rng.choice(words), rng.choice(words), (at, at + rng.randrange(4))])
    piece = rng.choice([*PIECES, rng.randbytes(end - start), content[slice(*rng.choice(words))]])
    return content[:at] if rng.random() < 0.05 else content[:start] + piece + content[end:]


def noticed_damage(folder, seed, pattern=r"\.(json|xml|txt|csv|yaml)$", rounds=ROUNDS // 4):
    """Whether any was noticed. It must give a manifest, or one of Tercel's own errors."""
    rng = random.Random(seed)
    paths = sorted(p for p in folder.rglob("*") if p.is_file() and re.search(pattern, p.name))
    by_suffix = [[p for p in paths if p.suffix == s] for s in sorted({p.suffix for p in paths})]
    whole, outcomes = read(folder), set()
    for _ in range(rounds):
        path = rng.choice(rng.choice(by_suffix))
        content = changed = path.read_bytes()
        for _ in range(rng.randint(1, 3)):
            changed = damaged(changed, rng)
        path.write_bytes(changed)
        try:
            manifest = read(folder, folder / ".cache")
            said = [manifest.classes, [finding.model_dump_json() for finding in manifest.findings]]
            outcomes.add(manifest.findings == whole.findings)
        except TercelError as error:
            said = error.detail
            outcomes.add(error.code)
        json.dumps(said, ensure_ascii=False).encode()  # It must be fit to store.
        path.write_bytes(content)
    return bool(outcomes - {True})
