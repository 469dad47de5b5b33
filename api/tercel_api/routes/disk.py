"""The artifact store's space."""

from fastapi import APIRouter

from tercel_api.parameters import TheService
from tercel_core.state import disk

router = APIRouter(prefix="/disk", tags=["service"])


@router.get("")
def disk_usage(service: TheService) -> disk.DiskUsage:
    """It lists every stored file, so it takes a while on a large store."""
    return disk.usage(service)


@router.post("/prune")
def prune_disk(service: TheService) -> disk.DiskUsage:
    """Remove succeeded jobs' optimiser state, earlier attempts and spare copies of their models."""
    disk.prune(service)
    return disk.usage(service)
