"""Lists the release's public Python names."""

import inspect
from importlib import import_module

from tercel_core.runs.fit import Trained

from tercel import Client
from tercel_core.runs.evaluate import Evaluated
from tercel_core.spec.report import Report
from tests.release.names import describe, describe_commands

DOCUMENTED = [
    "tercel:ApiError",
    "tercel:Client",
    "tercel_core.context:RunContext",
    "tercel_core.inference.predictor:Predictor",
    "tercel_core.inference.predictor:Predictor.predict",
    "tercel_core.runs.check:check",
    "tercel_core.runs.evaluate:evaluate",
    "tercel_core.runs.train:train",
    "tercel_core.spec.events:Event",
    "tercel_core.spec.events:Listener",
    "tercel.shapes:Json",
]


def describe_public():
    names = [*DOCUMENTED, *(f"tercel:Client.{n}" for n in dir(Client) if not n.startswith("_"))]
    for module in ("tercel.shapes", "tercel_core.spec.events", "tercel_core.errors"):
        classes = inspect.getmembers(import_module(module), inspect.isclass)
        names += [f"{module}:{name}" for name, found in classes if found.__module__ == module]
    results = {
        "train": list(Trained.__annotations__),
        "evaluate": list(Evaluated.__annotations__),
        "check": list(Report.model_fields),
    }
    python = {name: describe(name) for name in names}
    return {"python": python, "results": results, "commands": describe_commands()}
