"""Which files in a folder graphpool wrote. No other file is ever replaced or removed."""

import os
import zlib
from collections.abc import Iterable
from pathlib import Path

from ..configuration.errors import GraphpoolError
from ..modeling.companions import companion_files
from ..modeling.standalone_code import standalone_sources
from ..runtime.storage import checksum, read_json, read_record, write_record

# The checksums that each file may have: two while it is being replaced.
_MANIFEST = ".graphpool.json"
RECORD_FILE, CARD_FILE = "training.json", "README.md"
COMPARISON_FILES = ("comparison.json", "comparison.md", "comparison.svg")
SEARCH_FILES = ("trials.json", "recipe.toml")
# transformers would read these as part of any model beside them.
MIXING_FILES = ("adapter_config.json", "added_tokens.json", "special_tokens_map.json")


def model_files(model_type: str) -> list[str]:
    """What saving a model and its tokenizer writes."""
    code = standalone_sources(model_type) if model_type in ("hipool", "vispool") else {}
    return ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", *code]


def own_files(folder: Path) -> dict[str, int]:
    """The checksum of each file that is as graphpool wrote it."""
    manifest = read_record(folder / _MANIFEST)
    # These names are common, so only the content tells.
    unchanged = {name: zlib.crc32(content.encode()) for name, content in companion_files("hipool").items()}
    companions = {
        name: one for name, one in unchanged.items() if (folder / name).is_file() and checksum(folder / name) == one
    }
    names = manifest["files"] if manifest else _named_by_results(folder)
    found = {path.name: checksum(path) for path in folder.glob("*") if path.name in names and path.is_file()}
    return companions | {
        name: value for name, value in found.items() if not manifest or value in manifest["files"][name]
    }


def _named_by_results(folder: Path) -> list[str]:
    """The files of a folder without a manifest: one from the first release, or a copy."""
    names: list[str] = []
    config, record = read_json(folder / "config.json"), read_record(folder / RECORD_FILE)
    if record and "identity" in record:
        names += record.get("files", [])
    elif isinstance(config, dict) and {"format_version", "auto_map", "model_type"} <= config.keys():
        names += model_files(config["model_type"])
    for files in (COMPARISON_FILES, SEARCH_FILES):
        if "metric" in (result := read_record(folder / files[0]) or {}):
            # The first release wrote two files, and did not list them.
            names += result.get("files", files[:2])
    return names


def refuse_clashes(folder: Path, names: Iterable[str]) -> dict[str, int]:
    """Refuse to write `names` over anyone else's files. Returns `own_files`."""
    own = own_files(folder)
    if clashes := sorted({name for name in names if name not in own and os.path.lexists(folder / name)}):
        raise GraphpoolError(
            f"{folder} holds files that graphpool did not write, or that were changed since, and that clash with "
            f"its own: {', '.join(clashes)}. Move them, or choose another folder."
        )
    return own


def claim(folder: Path, *states: dict[str, int]) -> None:
    """Record the files, by name and checksum, of each state that the folder may be found in."""
    names = sorted({name for state in states for name in state})
    files = {name: [state[name] for state in states if name in state] for name in names}
    write_record(folder / _MANIFEST, {"files": files})
