"""The training scripts that a user would otherwise write, one for each task.

Each has Tercel's splits and backbone. A loop from `loops` runs it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import nibabel
import numpy as np
import timm
import torch
from PIL import Image
from torch.nn import functional
from torch.utils.data import DataLoader
from torchvision import transforms

from benchmarks.quality import fcos
from tercel_core.data.manifest import Manifest
from tercel_core.spec.job import JobSpec
from tercel_core.tasks.segmentation.architectures.light_unet import LightUNet
from tercel_core.tasks.segmentation.settings import SegmenterSettings

LOADER_WORKERS = 2
NORMALIZE = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
# The `plant-village` recipe's.
LEAF_AUGMENTATION = (
    transforms.RandomHorizontalFlip(0.5),
    transforms.RandomVerticalFlip(0.3),
    transforms.RandomRotation(15),
    transforms.ColorJitter(0.2, 0.2, 0.2, 0.1),
    transforms.RandomApply([transforms.GaussianBlur(3, (0.1, 2.0))], 0.3),
)
MILD_AUGMENTATION = (transforms.RandomHorizontalFlip(0.5), transforms.ColorJitter(0.2, 0.2, 0.1))


class Lazy(torch.utils.data.Dataset):
    def __init__(self, items: list, read) -> None:
        self._items, self._read = items, read

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, position: int):
        return self._read(self._items[position])


@dataclass
class Script(ABC):
    """`spec` is what Tercel resolves for the data."""

    spec: JobSpec
    manifest: Manifest

    @abstractmethod
    def network(self) -> torch.nn.Module: ...

    @abstractmethod
    def batches(self) -> DataLoader: ...

    @abstractmethod
    def loss(self, network: torch.nn.Module, batch) -> torch.Tensor: ...

    @abstractmethod
    def validate(self, network: torch.nn.Module) -> float: ...

    def _loader(self, split: str, read, size: int, **options) -> DataLoader:
        trains, data = split == "train", Lazy(self.manifest.of(split), read)
        workers = {"num_workers": LOADER_WORKERS, "multiprocessing_context": "fork"}
        options |= {"drop_last": trains, "persistent_workers": trains}
        return DataLoader(
            data, size, trains, pin_memory=torch.cuda.is_available(), **workers, **options
        )


@dataclass
class Classifying(Script):
    size: int | None = None
    augmentation: tuple = MILD_AUGMENTATION

    def network(self):
        network, classes = self.spec.network, len(self.manifest.classes)
        return timm.create_model(network.backbone, network.pretrained, num_classes=classes)

    def batches(self):
        return self._images("train", self.augmentation)

    def loss(self, network, batch):
        return functional.cross_entropy(network(batch[0]), batch[1])

    def validate(self, network):
        device, batches = next(network.parameters()).device, self._images("val", ())
        hits = sum(int((network(x.to(device)).argmax(1).cpu() == y).sum()) for x, y in batches)
        return hits / len(batches.dataset)

    def _images(self, split: str, augmentation: tuple) -> DataLoader:
        resize = transforms.Resize([self.size or self.spec.train.image_size] * 2)
        steps = transforms.Compose([resize, *augmentation, transforms.ToTensor(), NORMALIZE])

        def read(sample):
            label = self.manifest.classes.index(sample.target)
            return steps(Image.open(sample.path).convert("RGB")), label

        return self._loader(split, read, self.spec.train.batch_size)


class Segmenting(Script):
    """Tercel's 3D U-Net, patch and batch, with cross-entropy and Dice."""

    def network(self):
        fields = dict(self.spec.dataset) | dict(self.spec.network) | dict(self.spec.train)
        inputs = {"takes_volumes": True, "channels": 1, "intensity": None}
        network = LightUNet(
            SegmenterSettings.model_validate(fields | inputs), len(self.manifest.classes)
        )
        network.normalize = torch.nn.Identity()  # It would bring channels-last with it.
        return network

    def batches(self):
        patch = self.spec.train.patch_size

        def read(sample):
            image, mask = _padded(_volume(sample), patch)
            corner = [
                int(torch.randint(n - p + 1, ())) for n, p in zip(mask.shape, patch, strict=True)
            ]
            box = tuple(slice(c, c + p) for c, p in zip(corner, patch, strict=True))
            flips = [2] * int(torch.rand(()) < 0.5)
            return image[box].flip(flips)[None] * (0.8 + 0.4 * torch.rand(())), mask[box].flip(
                flips
            )

        return self._loader("train", read, self.spec.train.batch_size)

    def loss(self, network, batch):
        logits, axes = network(batch[0]), (0, 2, 3, 4)
        probabilities, truth = (
            logits.softmax(1),
            functional.one_hot(batch[1], logits.shape[1]).movedim(-1, 1),
        )
        dice = (
            2
            * (probabilities * truth).sum(axes)
            / ((probabilities.square() + truth).sum(axes) + 1e-5)
        )
        return functional.cross_entropy(logits, batch[1]) + 1 - dice.mean()

    def validate(self, network):
        device, scores = next(network.parameters()).device, []
        for sample in self.manifest.of("val"):
            volume = _volume(sample)
            sides = zip(volume[1].shape, network.multiples, strict=True)
            image, truth = _padded(volume, [side + -side % multiple for side, multiple in sides])
            found = network(image[None, None].to(device))[0].argmax(0).cpu()
            for index in range(1, len(self.manifest.classes)):
                ours, true = found == index, truth == index
                scores.append(float(2 * (ours & true).sum() / (ours.sum() + true.sum())))
        return float(np.nanmean(scores))


class Detecting(Script):
    """torchvision's FCOS; see `benchmarks.quality.fcos`."""

    def network(self):
        return fcos.build(self.spec, self.manifest.classes)

    def batches(self):
        def read(sample):
            rng = np.random.default_rng(int(torch.randint(2**31, ())))
            return fcos.flipped(*fcos.example(sample, self.manifest.classes), rng)

        return self._loader(
            "train", read, fcos.BATCH, collate_fn=lambda pairs: [*zip(*pairs, strict=True)]
        )

    def loss(self, network, batch):
        return sum(network(list(batch[0]), list(batch[1])).values())

    def validate(self, network):
        return fcos.scores(network, self.manifest, "val")["map"]


def _volume(sample) -> tuple[torch.Tensor, torch.Tensor]:
    pair = sample.target.pair
    image, mask = (
        torch.tensor(nibabel.load(path).get_fdata().T) for path in (pair.image, pair.mask)
    )
    return ((image - image.mean()) / image.std()).float(), mask.long()


def _padded(arrays, least: list[int]) -> list[torch.Tensor]:
    gaps = [max(0, want - have) for want, have in zip(least, arrays[0].shape, strict=True)]
    padding = [side for gap in gaps[::-1] for side in (gap // 2, gap - gap // 2)]
    return [functional.pad(array, padding) for array in arrays]
