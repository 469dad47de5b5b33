"""Keeps some served images. A request only offers them; a thread of its own does the rest."""

import hashlib
import logging
import random
import shutil
import time
from collections import defaultdict, deque
from contextlib import suppress
from datetime import timedelta
from pathlib import PurePosixPath
from typing import NamedTuple

from sqlalchemy import select

from tercel_api.serving.messages import Answers, Files
from tercel_core.errors import NotFound, TercelError, Unavailable
from tercel_core.spec.dataset import CAPTURED
from tercel_core.spec.monitoring import CaptureReason, CaptureSettings, Observation
from tercel_core.state import captures
from tercel_core.state.jobs import checking_again
from tercel_core.state.models.registry import ModelSource
from tercel_core.state.service import Service
from tercel_core.state.storage.keys import captured_answer_key, captured_key
from tercel_core.state.tables import Capture, CapturedImage, now

# Beyond these, images are dropped, so that a slow store costs no memory and little time.
MOST_WAITING, MOST_WAITING_BYTES = 200, 64 * 2**20
# Capture leaves this much of the disk to jobs and the database.
SPARED_BYTES = 512 * 2**20
EXPIRY_SECONDS = 10
SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".avif", ".tif", ".tiff", ".bmp", ".heic", ".dcm"}

log = logging.getLogger(__name__)


class Offer(NamedTuple):
    source: ModelSource
    filename: str
    content: bytes
    answer: str
    reason: CaptureReason
    doubt: float


class Capturer:
    """Each call is a round."""

    def __init__(self, service: Service) -> None:
        self._service, self._expiry_due = service, 0.0
        self._captures: dict[str, tuple[Capture, CaptureSettings]] = {}
        self._waiting: deque[Offer] = deque()
        # Each is written by one thread alone.
        self._offered_bytes = self._taken_bytes = 0
        # Why the last images could not be kept.
        self.trouble: str | None = None

    def is_on(self, source: ModelSource) -> bool:
        return source.name in self._captures

    def offer(self, source: ModelSource, files: Files, answers: Answers) -> None:
        if not (found := self._captures.get(source.name)) or len(files) != len(answers.items):
            return
        for position, seen in answers.observations.items():
            (name, content), reason = files[position], _reason(seen, found[1])
            held = self._offered_bytes - self._taken_bytes + len(content)
            if reason and len(self._waiting) < MOST_WAITING and held <= MOST_WAITING_BYTES:
                self._offered_bytes += len(content)
                answer = answers.items[position][0]
                self._waiting.append(Offer(source, name, content, answer, reason, seen.doubt))

    def load_settings(self) -> None:
        with self._service.database.read() as session:
            rows = [
                (row, CaptureSettings(**row.settings)) for row in session.scalars(select(Capture))
            ]
        self._captures = {row.model: (row, settings) for row, settings in rows if settings.is_on}

    def __call__(self) -> None:
        by_model = defaultdict(list)
        for offer in [self._waiting.popleft() for _ in range(len(self._waiting))]:
            self._taken_bytes += len(offer.content)
            by_model[offer.source.name].append(offer)
        self.load_settings()
        for name, (capture, settings) in self._captures.items():
            if name in by_model:
                self._keep_or_say_why(capture, settings, by_model[name])
        if time.monotonic() >= self._expiry_due:
            self._expiry_due = time.monotonic() + EXPIRY_SECONDS
            self._expire()

    def _keep_or_say_why(
        self, capture: Capture, settings: CaptureSettings, offers: list[Offer]
    ) -> None:
        try:
            self._keep(capture, settings, offers)
            self.trouble = None
        except (OSError, TercelError) as error:
            cause = error.strerror if isinstance(error, OSError) else error.detail
            if not self.trouble:
                log.warning("Capture has paused: %s", cause)
            self.trouble = f"Capture has paused, and goes on once images can be stored: {cause}"

    def _keep(self, capture: Capture, settings: CaptureSettings, offers: list[Offer]) -> None:
        service, dataset_id = self._service, capture.dataset_id
        if shutil.disk_usage(service.store.root).free < SPARED_BYTES:
            raise Unavailable("disk_full", "The disk is nearly full. Free some space.")
        new = {hashlib.sha256(offer.content).hexdigest()[:32]: offer for offer in offers}
        with service.database.read() as session:
            for digest in captures.present(session, dataset_id, list(new)):
                del new[digest]
        if not new:
            return
        try:
            for digest, offer in new.items():
                service.store.write(captured_key(dataset_id, digest), offer.content)
                service.store.write(captured_answer_key(dataset_id, digest), offer.answer.encode())
            with service.database.write() as session:
                rows = [_row(dataset_id, digest, offer, settings) for digest, offer in new.items()]
                captures.add(session, dataset_id, rows)
        except BaseException:
            captures.remove_files(service, dataset_id, list(new))
            raise
        captures.keep_within_size(service, capture)

    def _expire(self) -> None:
        """A new check also takes away the pictures that were drawn of them."""
        for dataset_id in captures.drop_expired(self._service):
            with suppress(NotFound), self._service.database.write() as session:
                if checking_again.is_refresh_due(row := checking_again.locked(session, dataset_id)):
                    checking_again.refresh(session, row)


def _reason(seen: Observation, settings: CaptureSettings) -> CaptureReason | None:
    if not seen.is_picture:
        return None
    if settings.keeps_doubtful and (seen.is_unfamiliar or seen.is_doubtful):
        return "unfamiliar" if seen.is_unfamiliar else "doubtful"
    return "share" if random.random() < settings.share else None


def _row(dataset_id: str, digest: str, offer: Offer, settings: CaptureSettings) -> CapturedImage:
    """Its file's own name is not kept, as that may be private too."""
    suffix = PurePosixPath(offer.filename).suffix.lower()
    return CapturedImage(
        dataset_id=dataset_id,
        digest=digest,
        name=f"{CAPTURED}/{digest}{suffix if suffix in SUFFIXES else ''}",
        size=len(offer.content) + len(offer.answer),
        model=offer.source.name,
        job_id=offer.source.job_id,
        reason=offer.reason,
        doubt=offer.doubt,
        expires_at=now() + timedelta(days=settings.keep_days),
    )
