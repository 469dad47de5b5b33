"""Finds the modules that extend Tercel, without importing them.

Tercel's own are found by their folder, so that they also work in a checkout that is not installed.
"""

import pkgutil
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec


@cache
def registered(group: str, package: str) -> dict[str, str]:
    """Module paths by name: the modules in `package`, then the entry points of `group`."""
    found = find_spec(package)
    modules = pkgutil.iter_modules(found.submodule_search_locations) if found else []
    own = {module.name: f"{package}.{module.name}" for module in modules}
    return own | {e.name: e.module for e in entry_points(group=group) if e.name not in own}
