"""The file from which a stopped round of tuning goes on."""

import logging
import zlib
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from ..runtime.storage import whole_file

logger = logging.getLogger(__name__)

_CHECKSUM = "checksum"


def write_progress(path: Path, tensors: dict[str, Tensor]) -> None:
    """Writes some tensors with their checksum, whole or not at all."""
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with whole_file(path) as partial:
        partial.write_bytes(save(on_cpu | {_CHECKSUM: torch.tensor(_checksum(on_cpu))}))


def read_progress(path: Path) -> dict[str, Tensor] | None:
    """Returns what `write_progress` wrote, or None if the file is missing or damaged."""
    if not path.exists():
        return None
    try:
        tensors = load(path.read_bytes())
    except SafetensorError:
        tensors = {}
    if _CHECKSUM in tensors and int(tensors.pop(_CHECKSUM)) == _checksum(tensors):
        return tensors
    logger.warning(f"{path} is damaged, so that round of tuning starts again.")
    return None


def _checksum(tensors: dict[str, Tensor]) -> int:
    checksum = 0
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(name.encode(), checksum)
        checksum = zlib.crc32(tensor.flatten().view(torch.uint8).numpy().data, checksum)
    return checksum
