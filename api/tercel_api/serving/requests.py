"""Resolves a prediction request's model, reads its files, and waits for the answers."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from tercel_api import bodies
from tercel_api.lookups import Lookups
from tercel_api.serving.messages import Answers, Files, Wanted
from tercel_api.serving.pool import InferencePool
from tercel_core.errors import InvalidInput, NotFound, TooLarge, listing
from tercel_core.spec.serving import Mode
from tercel_core.state.models import registry
from tercel_core.state.models.model_files import fetch_bundle, fetch_model
from tercel_core.state.service import Service

# The mode, the least score of a box, whether several files may be one scan, and the previews.
Options = tuple[Mode, float | None, bool, int]


async def answer(
    request: Request,
    reference: str | None,
    read: Callable[[Request], Awaitable[tuple[Files, Options]]],
) -> tuple[registry.ModelSource, Answers]:
    service: Service = request.app.state.service
    pool: InferencePool = request.app.state.inference
    lookups: Lookups = request.app.state.lookups
    largest = int(service.settings.max_upload_mb * 2**20)
    with pool.admission.memory(int(request.headers.get("content-length", 0))) as hold:
        choose = partial(_choose, service, reference)
        source, bundle = await lookups.get(("model", reference), choose)
        files, options = await read(bodies.unpacked(request, largest, hold))
        is_observed = service.settings.watch_drift or request.app.state.capture.is_on(source)
        with pool.admission.place():
            try:
                answers = await _predict(request, Wanted(bundle, *options, is_observed), files)
            except NotFound:  # A running job has replaced its best checkpoint meanwhile.
                source, bundle = await run_in_threadpool(choose)
                answers = await _predict(request, Wanted(bundle, *options, is_observed), files)
    failures = [error for _, error in answers.items if error]
    if len(failures) == len(answers.items):
        refusal = TooLarge if failures[0].code.endswith("too_large") else InvalidInput
        raise refusal(failures[0].code, listing((failure.detail for failure in failures), most=3))
    # Another threshold gives other answers than validation did, which is no drift.
    if service.settings.watch_drift and options[1] is None:
        request.app.state.drift.note(source, answers)
    request.app.state.capture.offer(source, files, answers)
    return source, answers


def _choose(service: Service, reference: str | None) -> tuple[registry.ModelSource, Path]:
    chosen = reference or service.settings.default_model
    if not chosen:
        with service.database.read() as session:
            chosen = registry.only_model(session)
    return fetch_model(service, chosen, fetch_bundle)


async def _predict(request: Request, wanted: Wanted, files: Files) -> Answers:
    """Cancel the work if the client disconnects, the only message that can follow the body."""
    pool: InferencePool = request.app.state.inference
    working = asyncio.create_task(pool.predict(wanted, files))
    leaving = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()
