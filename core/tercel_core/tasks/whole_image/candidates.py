"""The networks that compete, from cheap to costly. docs/candidates.md explains the order."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tercel_core.backbones.backbone import MAIN_STAGES
from tercel_core.backbones.published import CONVNEXT, DEFAULT_BACKBONE, DINO_BASE, DINO_SMALL
from tercel_core.spec.metrics import HIGHER_IS_BETTER
from tercel_core.spec.results import Candidate
from tercel_core.spec.tasks import schema_of
from tercel_core.tasks.defaults import hardware_of, median_side
from tercel_core.tasks.search import Proposal, Search
from tercel_core.tasks.whole_image.defaults import CPU_SIZE, PROBE_IMAGES

# Each is a whole number of DINOv2's patches. Small images are enlarged, but to no more than thrice.
SMALLEST_SIZE, SIZE, SIZE_STEP = 112, {"cpu": 168, "gpu": 224}, 28
# The first model is fitted to so many images, and the transformer's only with so few to validate.
FIRST_IMAGES, MOST_FIRST_VALIDATION = {"cpu": 500, "gpu": 5000}, {"cpu": 500, "gpu": 20_000}
MOST_VIEWS = 4
VIEWS = {"warp": 1.0, "zoom": 0.25, "rotation": 10.0}
# Building, fitting, timing and saving a candidate, and how far its passes may run over.
OVERHEAD_SECONDS, MARGIN = 8.0, 1.1
CLOSING_SHARE_OF_A_TRIAL = 0.4
# Fine-tuning is tried if there is time for so many epochs. A step costs these multiples of a pass.
FEWEST_EPOCHS, WHOLE_STEP, PARTIAL_STEP = 3, 3.0, 1.8
PARTIAL_TUNING = {"lr": 5e-5}
# Under a limit on latency: the sizes that ResNet-18 falls back on, and a teacher's share.
SMALLER_SIZES, TEACHER_SHARE = (128, 96, 64), 0.55


class Ladder:
    """Yields the candidates that are worth trying now, the tried ones among them."""

    # Whether a slow candidate can be distilled into a quick one.
    distils = False

    @classmethod
    def propose(cls, search: Search) -> Proposal | None:
        ladder = cls(search)
        return search.first_untried(
            ladder.limited() if search.spec.max_latency_ms else ladder.free()
        )

    def __init__(self, search: Search) -> None:
        self._search, self._hardware = search, hardware_of(search.device)
        counts = search.manifest.counts()
        self._images, self._validation = counts["train"], counts["val"]
        side = median_side(search.manifest)
        fitting = min(SIZE[self._hardware], SIZE_STEP * math.ceil(3 * side / SIZE_STEP))
        self._size = search.spec.train.image_size or max(SMALLEST_SIZE, fitting)

    def free(self) -> Iterator[Proposal]:
        if not self._search.tried:
            yield from self._first()
            return
        yield from self._frozen(share=1.0)
        if leader := self._search.leader:
            yield from self._with_views(leader) if self._has_mistakes(leader) else ()
            yield from self._fine_tuned(leader) if self._has_mistakes(leader) else ()

    def limited(self) -> Iterator[Proposal]:
        """The largest ResNet-18 that fits comes first, so that there is a model to serve."""
        search, given = self._search, self._search.spec.train.image_size
        if not (leader := search.leader):
            usual = CPU_SIZE if self._hardware == "cpu" else SIZE["gpu"]
            for size in [given] if given else (usual, *SMALLER_SIZES):
                if search.has_weights(DEFAULT_BACKBONE):
                    name = f"frozen ResNet-18 at {size} pixels"
                    yield _probe(
                        name, [DEFAULT_BACKBONE], size, self._taken(DEFAULT_BACKBONE, size)
                    )
            return
        if not self._has_mistakes(leader):
            return
        frozen = self._frozen(TEACHER_SHARE if self.distils else 1.0)
        yield from (replace(each, may_teach=self.distils) for each in frozen)
        best = max(search.tried, key=search.score)
        if self.distils and best.is_too_slow and search.score(best) > search.score(leader):
            yield from self._student(leader, best)
        yield from self._with_views(leader)

    def _first(self) -> Iterator[Proposal]:
        search, few, backbones = self._search, FIRST_IMAGES[self._hardware], [DINO_SMALL]
        is_all = self._images <= 1.5 * few
        images = self._images if is_all else few
        if not (self._affords(DINO_SMALL, backbones, images) and search.has_weights(DINO_SMALL)):
            return
        if self._validation > MOST_FIRST_VALIDATION[self._hardware]:
            yield _probe("frozen ResNet-18", [DEFAULT_BACKBONE], min(self._size, 128), few)
        else:
            name = "frozen DINOv2" + f" on {few} images" * (not is_all)
            yield _probe(name, backbones, self._size, images)

    def _frozen(self, share: float) -> Iterator[Proposal]:
        """Each adds a backbone to the one before, whose features are stored."""
        search, backbones = self._search, list[str]()
        names = {DINO_SMALL: "frozen DINOv2", CONVNEXT: "frozen DINOv2 and ConvNeXt"}
        if self._hardware == "gpu":
            names[DINO_BASE] = "two frozen DINOv2 and ConvNeXt"
        images = self._taken(DINO_SMALL, self._size, share)
        for backbone, name in names.items():
            backbones = [*backbones, backbone]
            if name in search.proposals:
                images = search.proposals[name].train["head_images"]
                continue
            most = max(each.train.get("head_images", 0) for each in search.proposals.values())
            if backbone == DINO_SMALL and share == 1 and images < min(self._images, 1.5 * most):
                images = most  # The first model had nearly as many.
                continue
            is_settled = search.leader and not self._has_mistakes(search.leader)
            if is_settled and backbone != DINO_SMALL and not search.has_budget:
                return
            if self._affords(backbone, backbones, images, share) and search.has_weights(backbone):
                yield _probe(name, backbones, self._size, images)
                continue
            # Scoring two backbones at the end may be all that does not fit.
            fits_alone = backbone == CONVNEXT and self._affords(backbone, [backbone], images, share)
            if fits_alone and search.has_weights(backbone):
                yield _probe("frozen ConvNeXt", [backbone], self._size, images)
            return

    def _with_views(self, leader: Candidate) -> Iterator[Proposal]:
        proposal = self._search.proposals[leader.name]
        images, size = proposal.train.get("head_images", 0), leader.image_size or self._size
        if "frozen_stages" in proposal.network or not images or not self._search.has_budget:
            return
        spare = self._spare(self._seconds(leader.backbones, size))
        views = 1 + int(spare / (MARGIN * self._pass(leader.backbones, size, images, 0)))
        if (views := min(views, MOST_VIEWS, PROBE_IMAGES[self._hardware] // images)) > 1:
            train = proposal.train | {"stored_views": views, "augment": VIEWS}
            yield Proposal("frozen, with augmented views", proposal.network, train)

    def _fine_tuned(self, leader: Candidate) -> Iterator[Proposal]:
        """For images that are too unlike photographs for any frozen backbone."""
        search, last = self._search, None
        frozen = [each for each in search.tried if each.architecture == "probe" and each.val]
        best = max(frozen, key=search.score)
        if (search.has_budget or self._hardware == "gpu") and self._affords_epochs(
            best.backbones, PARTIAL_STEP
        ):
            proposal = search.proposals[best.name]
            network = proposal.network | {"frozen_stages": MAIN_STAGES - 1}
            train = {"image_size": best.image_size, "head_images": proposal.train["head_images"]}
            last = Proposal("last stages fine-tuned", network, train | PARTIAL_TUNING)
        if self._affords_epochs([DEFAULT_BACKBONE], WHOLE_STEP) and not self._has_tuned():
            seconds = self._spare(0) / 3 if last and search.has_budget else None
            if search.has_weights(DEFAULT_BACKBONE):
                yield Proposal("fine-tuned ResNet-18", {"backbone": DEFAULT_BACKBONE}, {}, seconds)
        if leader.architecture == "linear" and self._affords_epochs([CONVNEXT], WHOLE_STEP):
            if (search.has_budget or self._hardware == "gpu") and search.has_weights(CONVNEXT):
                yield Proposal("fine-tuned ConvNeXt", {"backbone": CONVNEXT})
        elif last:
            yield last

    def _student(self, leader: Candidate, teacher: Candidate) -> Iterator[Proposal]:
        proposal = self._search.proposals[leader.name]
        if self._affords_epochs(leader.backbones, WHOLE_STEP, leader.image_size, epochs=1):
            network = proposal.network | {"frozen_stages": 1}
            yield Proposal("distilled", network, proposal.train, teacher=teacher.name)

    def _has_tuned(self) -> bool:
        return any(each.architecture == "linear" for each in self._search.tried)

    def _has_mistakes(self, candidate: Candidate) -> bool:
        """Without one, validation cannot show that another model is better."""
        metric = schema_of(self._search.spec.task).main_metric
        return (candidate.val or {}).get(metric) != HIGHER_IS_BETTER[metric] * 1.0

    def _taken(self, backbone: str, size: int, share: float = 1.0) -> int:
        """How many images a head is fitted to. Half of the time is kept for a second backbone."""
        most = min(self._images, PROBE_IMAGES[self._hardware])
        if not self._search.has_budget:
            return most
        each, fewest = self._seconds([backbone], size), FIRST_IMAGES[self._hardware]
        for served in (2 * each, each):
            spare = share * self._spare(served) / MARGIN + self._saved(backbone, size)
            affordable = (spare / 2 - self._validation * each) / self._pass([backbone], size, 1, 0)
            if affordable >= fewest:
                break
        return min(most, max(int(affordable), fewest))

    def _affords(self, new: str, served: list[str], images: int, share: float = 1.0) -> bool:
        if not self._search.has_budget:
            return True
        cost = self._pass([new], self._size, images, self._validation)
        spare = self._spare(self._seconds(served, self._size) * (share == 1))
        return MARGIN * (cost - self._saved(new, self._size)) <= share * spare

    def _saved(self, backbone: str, size: int) -> float:
        """The seconds that earlier candidates' stored features are worth."""
        stored = [
            self._search.proposals[each.name].train.get("head_images", 0)
            for each in self._search.tried
            if each.val and each.architecture == "probe"
            if backbone in each.backbones and each.image_size == size
        ]
        return self._pass([backbone], size, max(stored), self._validation) if stored else 0

    def _affords_epochs(
        self,
        backbones: list[str],
        step: float,
        size: int | None = None,
        epochs: int = FEWEST_EPOCHS,
    ) -> bool:
        if not self._search.has_budget:
            return True
        size = size or self._size
        cost = self._pass(backbones, size, epochs * step * self._images, 2 * self._validation)
        return cost <= self._spare(self._seconds(backbones, size))

    def _spare(self, seconds_per_sample: float) -> float:
        """What is left for a candidate, which is closed in place of the leader if it wins."""
        search, leader = self._search, self._search.leader
        leaders = self._seconds(leader.backbones, leader.image_size or self._size) if leader else 0
        closing = search.closing_seconds(max(seconds_per_sample, leaders))
        # Charged in full, a large test split would leave a short trial only weak backbones.
        closing *= CLOSING_SHARE_OF_A_TRIAL if search.context.is_trial else 1
        return search.seconds_left - closing - OVERHEAD_SECONDS

    def _pass(self, backbones: list[str], size: int, training: float, validation: int) -> float:
        """The seconds that so many images of each split take."""
        mixed, exact = self._seconds(backbones, size, True), self._seconds(backbones, size)
        return training * mixed + validation * exact

    def _seconds(self, backbones: list[str], size: int, is_training: bool = False) -> float:
        timed = self._search.seconds_per_image
        return sum(timed(name, size, size, is_training) for name in backbones)


def _probe(name: str, backbones: list[str], size: int, images: int) -> Proposal:
    network: dict[str, Any] = {"architecture": "probe", "backbone": backbones[0]}
    network |= {"settings": {"more_backbones": backbones[1:]}} if backbones[1:] else {}
    return Proposal(name, network, {"image_size": size, "head_images": images})
