import pytest

from tests.support.data import paint_classes, quick_spec
from tests.support.service import problem

JSON = {"content-type": "application/json"}


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b"{", "invalid_json"),
        (b"[]", "invalid_json"),
        (b"", "invalid_json"),
        (b"{}", "invalid_spec"),
        (b'{"datset": {}}', "invalid_spec"),
        (b'{"dataset": {"path": "\\ud800"}}', "invalid_spec"),
        (b'{"dataset": {"path": "a"}, "train": {"lr": NaN}}', "invalid_spec"),
        (b'{"dataset": {"path": "/etc"}}', "path_outside_data_roots"),
        (b'{"dataset": {"path": "../.."}}', "path_outside_data_roots"),
        (b'{"dataset": {"path": "nowhere"}}', "dataset_not_found"),
        (b'{"dataset": {"path": "%s"}}' % (b"x" * 999), "dataset_not_found"),
    ],
)
def test_a_wrong_spec_is_refused_at_once(tercel, body, code):
    assert problem(tercel.post("/jobs", content=body, headers=JSON), 422) == code


def test_json_is_read_whatever_curl_calls_it(tercel):
    form = {"content-type": "application/x-www-form-urlencoded"}
    answer = tercel.post("/jobs", content=b'{"dataset": {"path": "nowhere"}}', headers=form)
    assert problem(answer, 422) == "dataset_not_found"


def test_unusable_data_and_backbones_fail_the_job_with_the_cause(tercel, root, colours):
    (root / "empty").mkdir()
    specs = {
        "empty_dataset": quick_spec(root / "empty"),
        "too_few_classes": quick_spec(paint_classes(root / "one", 3, classes=["red"])),
        "unknown_backbone": quick_spec(colours, {"backbone": "resnet81"}),
    }
    for code, spec in specs.items():
        job = tercel.run(spec)
        assert (job["status"], job["error"]["code"]) == ("failed", code)


def test_a_failed_check_fails_the_job_and_adds_no_model(tercel, root):
    folder = paint_classes(root / "with a broken file", 8)
    (folder / "red/<b>broken.jpg").write_bytes(b"\xff\xd8")
    job = tercel.run(quick_spec(folder, name="too demanding", require={"accuracy": 1.5}))
    assert (job["status"], job["verification"]["passed"]) == ("failed", False)
    assert "at least 1.5" in job["error"]["detail"]
    assert job["warnings"][0]["samples"] == ["red/<b>broken.jpg"]
    assert problem(tercel.get("/models/too demanding"), 404) == "model_not_found"


@pytest.mark.parametrize("path", ["/jobs/nope", "/jobs/%00/events", "/models/%00", "/nothing"])
def test_unknown_things_are_404(tercel, path):
    assert problem(tercel.get(path), 404).endswith("not_found")


def test_wrong_paging_is_refused(tercel):
    assert problem(tercel.get("/jobs?cursor=x&limit=0"), 422) == "invalid_request"


def test_bodies_past_the_limit_are_refused_with_or_without_a_length(tercel):
    chunks = [b" " * 2**19] * 3
    assert problem(tercel.post("/jobs", content=b"".join(chunks), headers=JSON), 413)
    assert problem(tercel.post("/jobs", content=iter(chunks), headers=JSON), 413)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_deep_json_is_refused_but_brackets_in_text_are_not(tercel, encoding):
    def post(text):
        return tercel.post("/jobs", content=text.encode(encoding), headers=JSON)

    assert problem(post("[" * 33), 413) == problem(post('{"a":' * 50_000), 413) == "json_too_deep"
    assert problem(post('{"name": "\\\\\\"%s"}' % ("[" * 99)), 422) == "invalid_spec"


@pytest.mark.parametrize(
    "name", ["..%2F..%2F..%2Ftercel.db", "%00", "attempt-1", "x" * 999, "a//b"]
)
def test_an_artifacts_name_stays_inside_its_job(tercel, trained, name):
    answer = tercel.get(f"/jobs/{trained['id']}/artifacts/{name}")
    assert problem(answer, 404) == "artifact_not_found"


def test_web_pages_are_kept_out(tercel):
    assert problem(tercel.get("/jobs", headers={"host": "rebound.test"}), 403) == "host_not_allowed"
    foreign = tercel.post("/jobs", json={}, headers={"origin": "https://page.test"})
    assert problem(foreign, 403) == "origin_not_allowed"
    assert problem(tercel.post("/jobs", json={}, headers={"origin": tercel.url}), 422)


def test_the_same_idempotency_key_gives_the_same_job(tercel, trained, colours):
    spec, key = (
        {"kind": "evaluate", "model": "shared", "dataset": {"path": str(colours)}},
        {"Idempotency-Key": "once"},
    )
    first, second = (tercel.post("/jobs", json=spec, headers=key).json() for _ in range(2))
    assert first["id"] == second["id"]
    assert problem(tercel.post("/jobs", json=spec | {"split": "all"}, headers=key), 409)
    assert problem(tercel.post("/jobs", json=spec | {"model": "shard"}), 404) == "model_not_found"
