import re

from tests.support.service import problem, running_tercel


def test_once_a_token_exists_every_route_needs_one_of_its_scope(tmp_path, root):
    with running_tercel(tmp_path, root, "--workers=0") as tercel:
        paths = tercel.get("/openapi.json").json()["paths"]
        tokens = {
            scope: tercel.command("token", "create", "--scope", scope).stdout.strip()
            for scope in ("read", "predict", "write")
        }

        def status(method, path, token):
            headers = {"authorization": f"Bearer {token}"}
            return tercel.request(method, re.sub("{.*?}", "x", path), headers=headers).status_code

        routes = [(method, path) for path in paths for method in paths[path] if path[-1] != "z"]
        assert len(routes) > 15
        for method, path in routes:
            needed = (
                "read"
                if method == "get"
                else "predict"
                if path.endswith(("/predict", "/infer"))
                else "write"
            )
            assert status(method, path, "wrong") == 401
            for scope, token in tokens.items():
                is_allowed = scope in (needed, "write") or path == "/session"
                assert (status(method, path, token) != 403) == is_allowed

        listed = tercel.command("token", "list").stdout
        assert tokens["write"] not in listed
        for line in listed.splitlines()[1:]:
            tercel.command("token", "revoke", line.split()[0]).check_returncode()
        assert status("get", "/jobs", tokens["write"]) == 401
        assert problem(tercel.get("/jobs"), 401) == "token_required"
        assert all(tercel.get(path).is_success for path in ("/healthz", "/", "/static/main.js"))
