"""Finding jobs by their model and their data, on both databases."""

from tercel_core.spec.job import parse_spec
from tercel_core.state.jobs import jobs, subjects


def test_jobs_are_found_by_model_version_and_data(database):
    dataset = jobs.submit_dataset(database, parse_spec({"dataset": {"path": "/a"}}), "check", 9)
    sources = {"id": dataset.id}, {"path": "/a"}, {"path": "/b"}
    ids = [jobs.submit(database, parse_spec({"dataset": source})).id for source in sources]
    with database.write() as session:
        jobs.get(session, ids[0]).model = {"name": "née", "version": None}
        jobs.get(session, ids[2]).model = {"name": "née", "version": 2}

    with database.read() as session:

        def found(condition):
            return [ids.index(job.id) for job in jobs.newest(session, None, 9, None, condition)]

        assert found(subjects.is_on_dataset(dataset)) == [1, 0]
        assert found(subjects.is_of_model("née")) == [2, 0]
        assert found(subjects.is_of_model("née", 2)) == [2]
        assert [subjects.dataset_name(session, jobs.get(session, i)) for i in ids] == list("aab")
