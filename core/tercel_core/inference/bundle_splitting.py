"""Splits a bundle so that the store keeps each weight once, also across versions."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from safetensors.numpy import save

from tercel_core.inference.bundle_file import SPLIT_VERSION, Arrays, BundleFile, bundle_bytes
from tercel_core.inference.weight_forms import FORMS

# A part is one of a backbone's blocks, as versions differ in which of those they tune or drop.
IN_A_BLOCK = re.compile(r"(.*\.body\.\D*\d+\.)(.+)")
SMALLEST_PART_BYTES, SMALLEST_CUT_BYTES = 2**18, 2**12
# Where in the rest of a graph a weight belongs, its name, and its form.
Cut = tuple[int, str, str]


@dataclass(frozen=True)
class SplitBundle:
    own: bytes
    # By the SHA-256 of each.
    parts: dict[str, bytes]


def split_bundle(file: BundleFile) -> SplitBundle:
    weights = file.weights()
    attached = {name: file.attached(name) for name in file.attached_names()}
    known = {_mark(content): (name, form) for name, form, content in _in_every_form(weights)}
    cuts: dict[str, list[Cut]] = {}
    for name in file.attached_names("onnx/"):
        with file.faults_named():
            attached[name], cuts[name] = _without_weights(attached[name].tobytes(), known)
    parts, digests = {}, {}
    for prefix, block in _blocks(weights).items():
        digests[prefix] = digest = hashlib.sha256(content := save(block)).hexdigest()
        parts[digest] = content
        for name in block:
            del weights[prefix + name]
    record = file.record | {"version": SPLIT_VERSION, "parts": digests, "cuts": cuts}
    return SplitBundle(bundle_bytes(record, weights, attached), parts)


def _blocks(weights: Arrays) -> dict[str, Arrays]:
    found = defaultdict[str, Arrays](dict)
    for name, array in weights.items():
        if match := IN_A_BLOCK.fullmatch(name):
            found[match[1]][match[2]] = array
    sizes = {prefix: sum(a.nbytes for a in block.values()) for prefix, block in found.items()}
    return {prefix: found[prefix] for prefix, size in sizes.items() if size >= SMALLEST_PART_BYTES}


def _without_weights(
    graph: bytes, known: dict[bytes, tuple[str, str]]
) -> tuple[np.ndarray, list[Cut]]:
    """A convolution into which the export has folded a batch norm matches none, and stays."""
    import onnx  # Here, as the API seldom needs it.

    rest, cuts, position = bytearray(), [], 0
    for tensor in onnx.load_from_string(graph).graph.initializer:
        content = tensor.raw_data
        if (match := known.get(_mark(content))) and (start := graph.find(content, position)) >= 0:
            rest += graph[position:start]
            cuts.append((len(rest), *match))
            position = start + len(content)
    return np.frombuffer(rest + graph[position:], np.uint8), cuts


def _in_every_form(weights: Arrays) -> Iterator[tuple[str, str, bytes]]:
    for name, array in weights.items():
        if array.nbytes >= SMALLEST_CUT_BYTES:
            is_matrix = array.ndim == 2 and array.dtype == np.float32
            for form in FORMS if is_matrix else ["same"]:
                yield name, form, FORMS[form](array).tobytes()


def _mark(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()
