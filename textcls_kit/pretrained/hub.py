"""Find a hub model's files: in our cache, in Hugging Face's cache, or by downloading them."""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from textcls_kit.console import note
from textcls_kit.errors import UserError, require
from textcls_kit.pretrained.downloading import Download, download_error, fetch_file
from textcls_kit.pretrained.families import Pretrained, check_architecture
from textcls_kit.pretrained.files import FILES, parse, read_folder

HUB_NAME = re.compile(r"(?!.*(--|\.\.))(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)


@dataclass(frozen=True)
class HubModel:
    name: str
    revision: str = "main"
    sha256: dict[str, str] = field(default_factory=dict)  # of each file, where the model is pinned


def from_hub(model: HubModel, cache: Path, download: Download) -> Pretrained:
    """Read a model that is on this machine already, or else download it into a folder of its own under `cache`."""
    name = model.name
    require(
        bool(HUB_NAME.fullmatch(name)), f"{name!r} is neither an existing folder nor a hub name such as owner/model"
    )
    folder = cache / f"{name.replace('/', '--')}@{model.revision}"
    if not os.path.isdir(folder):
        # "models/bret" is a valid hub name, but beside a folder "models" it is far more likely a typing mistake.
        local = not model.sha256 and (os.path.exists(name.split("/")[0]) or name.endswith((".bin", ".safetensors")))
        require(not local, f"{name!r} looks like a local path, but is not a folder; give the folder with the model")
        for snapshot in _hugging_face_copies(model):
            with suppress(UserError):  # it may hold only some of the files
                pretrained = read_folder(snapshot)
                note(f"using the copy of {name} in {snapshot}")
                return pretrained
        offline = os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE")
        require(not offline, f"HF_HUB_OFFLINE is set, and {name} is in no cache: unset it, or give a local folder")
        _download_model(model, folder, download)
    try:
        return read_folder(folder)
    except UserError as error:
        raise UserError(f"{error}. Delete {folder} to download the model again.") from error


def _hugging_face_copies(model: HubModel) -> Iterator[Path]:
    """The model's folders in the cache of Hugging Face's libraries, unless a file there has the wrong hash."""
    home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    cache = Path(os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE") or Path(home, "hub"))
    names = [model.name, model.name.partition("/")[2]] if model.sha256 else [model.name]  # its old name had no owner
    for repository in (Path(os.path.expanduser(cache), f"models--{name.replace('/', '--')}") for name in names):
        revisions = [model.revision]
        with suppress(OSError):
            revisions.append((repository / "refs" / "main").read_text("ascii", "replace").strip())
        for snapshot in (repository / "snapshots" / revision for revision in dict.fromkeys(revisions)):
            if os.path.isdir(snapshot) and not any(_differs(snapshot / f, sha) for f, sha in model.sha256.items()):
                yield snapshot


def _differs(path: Path, sha256: str) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() != sha256
    return False


def _download_model(model: HubModel, folder: Path, download: Download) -> None:
    """Gather the files in private and publish them by one rename, so that a cached folder is always complete."""
    endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")
    if not endpoint.startswith(("https://", "http://")):
        raise UserError(f"HF_ENDPOINT must start with https:// or http://, but is {endpoint!r}")
    base = f"{endpoint}/{model.name}/resolve/{model.revision}"
    with suppress(OSError):
        for leftover in folder.parent.glob("*.partial"):
            if time.time() - os.path.getmtime(leftover) > 86_400:  # of a killed run, not of one beside this
                shutil.rmtree(leftover)
    note(f"Downloading {model.name} to {folder}")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(".partial", dir=folder.parent) as private:
            staged = Path(private, "model")  # `private` itself is closed to other users of a shared cache.
            staged.mkdir()
            for part, files in FILES.items():
                found = any(fetch_file(f"{base}/{f}", staged / f, model.sha256.get(f), download) for f in files)
                if not found and part != "tokenizer":
                    raise download_error(f"{base}/{' or '.join(files)}", "not found (404)")
                if part == "config":
                    check_architecture(parse(next(staged.iterdir())))
            staged.rename(folder)
    except OSError as error:
        if not os.path.isdir(folder):  # If it is there, a run beside this one finished first, which is as good.
            raise UserError(f"cannot write {folder}: {error.strerror or error}. TORCH_HOME moves the cache.") from error
