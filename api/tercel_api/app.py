"""Puts the API together."""

import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from prometheus_client import CollectorRegistry

from tercel_api import problems
from tercel_api.guard import AccessMiddleware
from tercel_api.lookups import Lookups
from tercel_api.observe import ObservabilityMiddleware
from tercel_api.routes import (
    additions,
    capture,
    corrections,
    dashboard,
    dataset_files,
    datasets,
    decisions,
    disk,
    drift,
    exchange,
    findings,
    health,
    job_outputs,
    jobs,
    metrics,
    models,
    open_inference,
    predict,
    queue,
    retrain,
    review,
    samples,
    suggestions,
    tasks,
    trials,
    versions,
)
from tercel_api.serving.capturing import Capturer
from tercel_api.serving.drift_monitor import DriftMonitor
from tercel_api.serving.pool import InferencePool
from tercel_api.webhooks import WebhookSender
from tercel_core.state.jobs.reconcile import Reconciler, repeat
from tercel_core.state.retention import drop_broken_uploads
from tercel_core.state.service import Service


def create_app(service: Service, exposed: bool = False) -> FastAPI:
    """`exposed` says that the API listens beyond loopback, where every request needs a token."""

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        closing = threading.Event()
        # The API reconciles too, so that no job shows as running when every worker is dead.
        repeat("The reconciler", Reconciler(service.database), closing)
        drop_broken_uploads(service)
        app.state.inference = InferencePool(service.settings)
        repeat("The predictor's watchdog", app.state.inference.end_if_frozen, closing)
        repeat("Capture", app.state.capture, closing)
        repeat("Watching drift", app.state.drift, closing)
        repeat("Sending webhooks", WebhookSender(service), closing)
        yield
        closing.set()
        app.state.inference.close()

    app = FastAPI(
        title="Tercel",
        summary="Turns labelled images into a served model, and shows where it is wrong.",
        version=version("tercel"),
        lifespan=lifespan,
        responses=problems.RESPONSES,
        redoc_url=None,
        strict_content_type=False,
    )
    app.state.service, app.state.lookups = service, Lookups(service.database)
    app.state.capture, app.state.drift = Capturer(service), DriftMonitor(service)
    problems.install(app)
    app.add_middleware(AccessMiddleware, service=service, exposed=exposed)
    app.state.registry = CollectorRegistry()
    app.state.registry.register(metrics.DatabaseGauges(service))
    app.add_middleware(ObservabilityMiddleware, registry=app.state.registry)
    for routes in (
        predict,
        health,
        tasks,
        metrics,
        datasets,
        samples,
        additions,
        queue,
        dataset_files,
        findings,
        jobs,
        job_outputs,
        trials,
        versions,
        disk,
        review,
        corrections,
        decisions,
        suggestions,
        retrain,
        exchange,
        models,
        capture,
        drift,
        open_inference,
        dashboard,
    ):
        app.include_router(routes.router)
    return app
