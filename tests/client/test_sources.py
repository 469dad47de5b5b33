import re
import subprocess
import sys
from pathlib import Path

from tercel_core.spec.tasks import schemas

REPOSITORY = Path(__file__).parents[2]


def test_the_shapes_are_those_of_the_schema():
    script = REPOSITORY / "client/generate_shapes.py"
    generated = subprocess.check_output([sys.executable, script], text=True)
    assert (REPOSITORY / "client/tercel/shapes.py").read_text() == generated, "Run `make shapes`."


def test_the_client_and_the_dashboard_name_no_task():
    static = REPOSITORY / "api/tercel_api/static"
    files = [*(REPOSITORY / "client").rglob("*.py"), *static.rglob("*.js"), *static.glob("*.css")]
    names = re.compile(rf"\b({'|'.join(schemas())})\b")
    assert [file.name for file in files if names.search(file.read_text())] == []
