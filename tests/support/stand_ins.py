"""Loopback servers that answer the real Hugging Face and ClearML clients."""

import base64
import hashlib
import io
import json
import re
import threading
import time
import uuid
import zipfile
from collections import Counter
from contextlib import contextmanager
from email.parser import BytesParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import jwt

TOKEN = "a-right-token"
PAGE = 20


class StandIn:
    """`fault` names what goes wrong, and `faults_left` how many more times."""

    fault, faults_left = None, 10**6

    def __init__(self):
        self.downloads, self.proxied = Counter(), []

    def fails(self, fault):
        self.faults_left -= self.fault == fault
        return self.fault == fault and self.faults_left >= 0

    @contextmanager
    def serving(self):
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                path = unquote(urlsplit(self.path).path)
                status, content, headers = owner.answer(self.command, path, self.headers, body)
                content = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(status)
                for name, value in {"Content-Length": len(content), **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else content)

            def do_CONNECT(self):
                owner.proxied.append(self.path)
                self.send_error(403)

            do_GET = do_HEAD = do_POST = answer

            def log_message(self, *details):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            self.url = f"http://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            yield self
            server.shutdown()

    def environment(self):
        """It is also the proxy, so that a call to any other host ends here and is noted."""
        proxies = dict.fromkeys(
            ("https_proxy", "http_proxy", "HTTPS_PROXY", "HTTP_PROXY"), self.url
        )
        return {**proxies, "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}


class Hub(StandIn):
    def __init__(self):
        super().__init__()
        self.commits, self.card = {}, {}

    def publish(self, folder):
        files = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*.*")}
        self.main = hashlib.sha1(uuid.uuid4().bytes).hexdigest()
        self.commits[self.main] = files
        return self.main

    def environment(self):
        own = {"HF_ENDPOINT": self.url, "HF_TOKEN": TOKEN, "HF_HUB_OFFLINE": "0"}
        return {**super().environment(), **own, "HF_HUB_DISABLE_XET": "1"}

    def answer(self, method, path, headers, body):
        if headers.get("authorization") != f"Bearer {TOKEN}":
            return 401, {}, {"X-Error-Message": "Invalid credentials in Authorization header"}
        if self.fails("rate limit"):
            return 429, {}, {"Retry-After": 0}
        asked = re.fullmatch(r"(/api)?/datasets/lab/leaves(?:/\w+/([^/]+))?(?:/(.+))?", path)
        if not asked:
            return 404, {}, {"X-Error-Code": "RepoNotFound"}
        commit = self.main if asked[2] in (None, "main") else asked[2]
        if commit not in self.commits:
            return 404, {}, {"X-Error-Code": "RevisionNotFound"}
        files = self.commits[commit]
        if asked[1] and "/tree/" in path:
            start = int(asked[3] or 0)
            page = [self._entry(*file) for file in list(files.items())[start : start + PAGE]]
            more = f'<{self.url}/api/datasets/lab/leaves/tree/{commit}/{start + PAGE}>; rel="next"'
            return 200, page, {"Link": more} if start + PAGE < len(files) else {}
        if asked[1]:
            siblings = [{"rfilename": name} for name in list(files)[:2]]  # The hub cuts it short.
            return (
                200,
                {"id": "lab/leaves", "sha": commit, "siblings": siblings, "cardData": self.card},
                {},
            )
        content = files[asked[3]]
        facts = {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(content).hexdigest()}"'}
        if method == "GET":
            self.downloads[asked[3]] += 1
            if self.fails("broken download"):
                return 200, content[::-1], facts
            if self.fails("cut download"):
                return 200, content[:100], {**facts, "Content-Length": len(content)}
        return 200, content, facts

    def _entry(self, name, content):
        lfs = {
            "size": len(content),
            "oid": hashlib.sha256(content).hexdigest(),
            "pointerSize": 1,
        }
        return {"type": "file", "path": name, "oid": "0", "size": len(content), "lfs": lfs}


class ClearML(StandIn):
    def __init__(self):
        super().__init__()
        self.tasks, self.models, self.files, self.events = {}, {}, {}, []
        self.projects = {"p1": "lab/.datasets/leaves"}

    def publish(self, folder, links=()):
        """A finalised data set, in the form that the client's own upload gives it.

        Each link is a name, the content of its file, and the size that the data set states.
        """
        task_id, packed = uuid.uuid4().hex, io.BytesIO()
        files = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*.*")}
        with zipfile.ZipFile(packed, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        common = {"parent_dataset_id": task_id, "artifact_name": "data"}
        entries = [
            {"relative_path": n, "hash": hashlib.sha256(c).hexdigest(), "size": len(c), **common}
            for n, c in files.items()
        ]
        state = {"dataset_file_entries": entries, "dependency_graph": {task_id: []}, "id": task_id}
        self.files |= {f"/linked/{name}": content for name, content, _ in links}
        state["dataset_link_entries"] = [
            {"link": f"{self.url}/linked/{n}", "relative_path": n, "size": size}
            | {"parent_dataset_id": task_id}
            for n, _, size in links
        ]
        artifacts = []
        for key, name, content in (
            ("state", "state.json", json.dumps(state).encode()),
            ("data", "data.zip", packed.getvalue()),
        ):
            self.files[f"/{task_id}/{name}"] = content
            uri = f"{self.url}/{task_id}/{name}"
            artifacts.append(
                {"key": key, "type": "custom", "mode": "output", "uri": uri, "timestamp": 1}
            )
        self._new_task(
            task_id,
            name="leaves",
            project="p1",
            type="data_processing",
            status="completed",
            system_tags=["dataset"],
            runtime={"version": "1.0.0"},
            execution={"artifacts": artifacts},
        )
        return task_id

    def environment(self):
        hosts = {f"CLEARML_{part}_HOST": self.url for part in ("API", "WEB", "FILES")}
        keys = {"CLEARML_API_ACCESS_KEY": "tercel-tests", "CLEARML_API_SECRET_KEY": TOKEN}
        return {**super().environment(), **hosts, **keys}

    def answer(self, method, path, headers, body):
        if call := re.fullmatch(r"(?:/v[\d.]+)?/([a-z]+\.[a-z_]+)", path):
            status, data = self._call(call[1], headers, body)
            meta = {"result_code": status, "result_subcode": 0, "result_msg": "so it is"}
            return status, {"meta": {**meta, "endpoint": {"name": call[1]}}, "data": data}, {}
        if method == "POST":
            kind = f"Content-Type: {headers['content-type']}\r\n\r\n".encode()
            for part in BytesParser().parsebytes(kind + body).get_payload():
                self.files[f"/{unquote(part.get_filename()).lstrip('/')}"] = part.get_payload(
                    decode=True
                )
            return 200, [], {}
        if path not in self.files:
            return 404, b"", {}
        self.downloads[path.rpartition("/")[2]] += method == "GET"
        is_cut = path.endswith(".zip") and self.fails("broken download")
        return 200, self.files[path][: 100 if is_cut else None], {}

    def _call(self, name, headers, body):
        if self.fails("rate limit"):
            return 429, {}
        if name == "auth.login":
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme == "Basic" and not base64.b64decode(given).endswith(TOKEN.encode()):
                return 401, {}
            claims = {"exp": time.time() + 10**5, "api_version": "2.23", "identity": {"user": "u"}}
            return 200, {"token": jwt.encode(claims, "k" * 32)}
        if name == "events.add_batch":
            self.events += map(json.loads, body.splitlines())
            return 200, {"added": 1, "errors": 0}
        given = json.loads(body or b"{}")
        handler = getattr(self, name.replace(".", "_"), None)
        return 200, handler(given) if handler else {"updated": 1, "fields": {}}

    def _new_task(self, task_id, **fields):
        blank = {
            "status": "created",
            "script": {},
            "execution": {},
            "output": {},
            "hyperparams": {},
        }
        models = {"input": [], "output": []}
        self.tasks[task_id] = {**blank, "models": models, "tags": [], **fields, "id": task_id}

    def projects_get_all(self, given):
        found = [{"id": key, "name": name} for key, name in self.projects.items()]
        return {"projects": [p for p in found if _fits(p, given)]}

    def projects_get_by_id(self, given):
        return {"project": {"id": given["project"], "name": self.projects[given["project"]]}}

    def projects_create(self, given):
        self.projects[key := uuid.uuid4().hex] = given["name"]
        return {"id": key}

    def tasks_get_all(self, given):
        return {"tasks": [task for task in self.tasks.values() if _fits(task, given)]}

    def tasks_get_by_id(self, given):
        return {"task": self.tasks.get(given["task"])}

    def tasks_create(self, given):
        self._new_task(key := uuid.uuid4().hex, **given)
        return {"id": key}

    def tasks_edit(self, given):
        self.tasks[given["task"]] |= {k: v for k, v in given.items() if k not in ("task", "force")}
        return {"updated": 1, "fields": {}}

    tasks_update = tasks_edit

    def tasks_started(self, given):
        return self.tasks_edit({"task": given["task"], "status": "in_progress"})

    def tasks_completed(self, given):
        return self.tasks_edit({"task": given["task"], "status": "completed"})

    def models_create(self, given):
        key = uuid.uuid4().hex
        self.models[key] = {**given, "id": key}
        return {"id": key, "created": True}

    def models_get_by_id(self, given):
        return {"model": self.models[given["model"]]}

    def models_edit(self, given):
        self.models[given["model"]] |= given
        return {"updated": 1, "fields": {}}

    models_update = models_edit


def _fits(row, query):
    return (
        (not query.get("id") or row["id"] in query["id"])
        and (not query.get("project") or row["project"] in query["project"])
        and (not query.get("name") or re.search(query["name"], row["name"]))
    )
