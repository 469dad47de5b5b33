import asyncio

from tercel_api.lookups import Lookups
from tercel_core.state.access import tokens


def test_a_lookup_is_repeated_after_any_write_also_one_made_while_it_ran(database):
    lookups, calls = Lookups(database), []

    def make_token():
        with database.write() as session:
            tokens.create(session, "read")

    def count(then=lambda: None):
        def look_up():
            with database.read() as session:
                calls.append(len(tokens.every(session)))
            then()
            return calls[-1]

        return asyncio.run(lookups.get("tokens", look_up))

    assert (count(), count()) == (0, 0)
    assert len(calls) == (1 if database.file else 2)
    make_token()
    assert (count(then=make_token), count()) == (1, 2)
