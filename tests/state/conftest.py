import pytest

from tercel_core.state.database import Database
from tercel_core.state.migrate import migrate
from tercel_core.state.settings import Settings


@pytest.fixture(params=["sqlite", "postgresql"])
def empty_database(request, tmp_path):
    url = request.getfixturevalue("postgres")() if request.param == "postgresql" else None
    database = Database(Settings(home=tmp_path, database_url=url).database)
    yield database
    database.engine.dispose()


@pytest.fixture
def database(empty_database):
    migrate(empty_database)
    return empty_database
