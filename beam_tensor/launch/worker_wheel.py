"""A wheel of the plugin exactly as it runs here, for workers that do not have it.

It is packed from the imported files, so it needs no source tree, build backend or network, and it makes no difference
whether the plugin came from a wheel, a git URL or an editable checkout.
"""

import base64
import hashlib
import re
import zipfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from beam_tensor.errors import TensorError
from beam_tensor.version import __version__

_PACKAGE = Path(__file__).parents[1]
_STEM = f"beam_tensor-{__version__}"


def is_plugin_package(path: str) -> bool:
    """
    >>> is_plugin_package("dist/beam_tensor-1.2.tar.gz"), is_plugin_package("dist/beam_tensor_recipes-1.2.tar.gz")
    (True, False)
    """
    return re.match(r"beam[-_]tensor-\d", Path(path).name) is not None


def write_worker_wheel(folder: Path, extras: Collection[str] = ()) -> Path:
    """Write the wheel into `folder`. The same code and libraries give the same bytes, so Beam can cache it."""
    info = f"{_STEM}.dist-info"
    files = dict(_package_files())
    files[f"{info}/METADATA"] = _lines(
        "Metadata-Version: 2.1",
        "Name: beam-tensor",
        f"Version: {__version__}",
        *(f"Requires-Dist: {pin}" for pin in _pinned_requirements(extras)),
    )
    files[f"{info}/WHEEL"] = _lines(
        "Wheel-Version: 1.0", "Generator: beam-tensor", "Root-Is-Purelib: true", "Tag: py3-none-any"
    )
    files[f"{info}/RECORD"] = _lines(*(_record(name, content) for name, content in files.items()), f"{info}/RECORD,,")

    path = folder / f"{_STEM}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            wheel.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return path


def _package_files() -> Iterator[tuple[str, bytes]]:
    for path in sorted(_PACKAGE.rglob("*")):
        name = path.relative_to(_PACKAGE.parent)
        # Bytecode and Numba's machine code are both kept there, and suit only this machine.
        if path.is_file() and "__pycache__" not in name.parts:
            yield name.as_posix(), path.read_bytes()


def _pinned_requirements(extras: Collection[str]) -> Iterator[str]:
    """Workers unpickle what the launcher pickled and must write the same bytes, so they get the same libraries."""
    try:
        declared = metadata.requires("beam-tensor") or []
    except metadata.PackageNotFoundError:
        raise TensorError(
            "beam_tensor is importable but not installed, so there is no telling which libraries its workers need. "
            "Install it with pip, or pass --sdk_container_image with an image that has it."
        ) from None
    for requirement in map(Requirement, declared):
        marker = requirement.marker
        is_needed = marker is None or any(marker.evaluate({"extra": extra}) for extra in ("", *extras))
        # The worker image brings Beam, and pip must not replace it under a running worker.
        if is_needed and requirement.name != "apache-beam":
            with suppress(metadata.PackageNotFoundError):  # what the launcher did without, workers can too
                # A local label such as "+cpu" names a build that no index has.
                yield f"{requirement.name}=={Version(metadata.version(requirement.name)).public}"


def _record(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}"


def _lines(*lines: str) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
