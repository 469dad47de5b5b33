import subprocess

import pytest

from testkit.programs import program
from tests.support.data import quick_spec
from tests.support.service import running_tercel


@pytest.mark.long
def test_schemathesis_finds_no_server_error(tmp_path, root, colours):
    """Once with ids that exist and once without. It has a service of its own to make a mess of."""
    with running_tercel(tmp_path / "home", root) as tercel:
        job = tercel.succeed(quick_spec(colours, train={"epochs": 1}))
        known = f'"path.job_id" = "{job["id"]}"\n"path.name" = "colours"\n"query.model" = "colours"'
        # Without ids most routes end at the same 404, so a few examples reach all that there is.
        for parameters, examples in (("", 4), (known, 20)):
            (tmp_path / "schemathesis.toml").write_text(f"[parameters]\n{parameters}\n")
            options = ["--checks=not_a_server_error", "--seed=0", f"--max-examples={examples}"]
            options += ["--phases=examples,fuzzing", "--suppress-health-check=all"]
            options += ["--request-timeout=120"]  # The first prediction waits for torch to load.
            options += ["--exclude-method=DELETE"] if parameters else []
            command = [program("schemathesis"), "run", f"{tercel.url}/openapi.json", *options]
            ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            assert ran.returncode == 0, ran.stdout + ran.stderr
