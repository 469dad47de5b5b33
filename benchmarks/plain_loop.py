"""The baseline: the training script that a user would otherwise write."""

import time
from pathlib import Path

import timm
import torch
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

NORMALIZE = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
AUGMENT = [
    transforms.RandomHorizontalFlip(0.5),
    transforms.RandomVerticalFlip(0.3),
    transforms.RandomRotation(15),
    transforms.ColorJitter(0.2, 0.2, 0.2, 0.1),
    transforms.RandomApply([transforms.GaussianBlur(3, (0.1, 2.0))], 0.3),
]


def validations(folder: Path, seed: int, size: int, epochs: int, pretrained: bool):
    """Yield the seconds so far and the validation accuracy after each epoch."""
    began = time.monotonic()
    torch.manual_seed(seed)
    train = _loader(folder / "train", size, AUGMENT)
    val = _loader(folder / "validation", size, [])
    classes = len(train.dataset.classes)
    network = timm.create_model("resnet18.a1_in1k", pretrained=pretrained, num_classes=classes)
    optimizer = torch.optim.AdamW(network.parameters(), 1e-3)
    for _ in range(epochs):
        network.train()
        for images, labels in train:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(images), labels).backward()
            optimizer.step()
        network.eval()
        with torch.no_grad():
            hits = sum(int((network(images).argmax(1) == labels).sum()) for images, labels in val)
        yield time.monotonic() - began, hits / len(val.dataset)


def _loader(folder: Path, size: int, augment: list) -> DataLoader:
    steps = [transforms.Resize((size, size)), *augment, transforms.ToTensor(), NORMALIZE]
    images = ImageFolder(folder, transforms.Compose(steps))
    return DataLoader(images, 32, shuffle=bool(augment), num_workers=2)
