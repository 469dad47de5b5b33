"""Resolves a prediction request's model, reads its files, and waits for the answers."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from tercel_api.serving.messages import Answers, Files, Wanted
from tercel_api.serving.pool import InferencePool
from tercel_core.errors import InvalidInput, NotFound, TooLarge, listing
from tercel_core.spec.serving import Mode
from tercel_core.state.models import registry
from tercel_core.state.models.model_files import fetch_model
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
    with pool.admission.place(announced_size(request)):
        source, bundle = await run_in_threadpool(_choose, service, reference)
        files, options = await read(request)
        try:
            answers = await _while_connected(request, pool.predict(Wanted(bundle, *options), files))
        except NotFound:  # A running job has replaced its best checkpoint meanwhile.
            source, bundle = await run_in_threadpool(_choose, service, reference)
            answers = await _while_connected(request, pool.predict(Wanted(bundle, *options), files))
    failures = [error for _, error in answers.items if error]
    if len(failures) == len(answers.items):
        refusal = TooLarge if failures[0].code.endswith("too_large") else InvalidInput
        raise refusal(failures[0].code, listing((failure.detail for failure in failures), most=3))
    return source, answers


def announced_size(request: Request) -> int:
    """A body of unstated length counts as an eighth of the largest."""
    largest = request.app.state.service.settings.max_upload_mb * 2**20
    return int(request.headers.get("content-length") or largest // 8)


def _choose(service: Service, reference: str | None) -> tuple[registry.ModelSource, Path]:
    chosen = reference or service.settings.default_model
    if not chosen:
        with service.database.read() as session:
            chosen = registry.only_model(session)
    return fetch_model(service, chosen, service.store.fetch)


async def _while_connected(request: Request, work: Awaitable[Answers]) -> Answers:
    """Cancel the work if the client disconnects, the only message that can follow the body."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ClientDisconnect
        return working.result()
    finally:
        working.cancel()
        leaving.cancel()
