"""PyTorch checkpoints, without PyTorch.

A checkpoint is a pickle that describes containers and tensors, and raw blocks of numbers ("storages") that the tensors
are views of. Since PyTorch 1.6 those are entries of a zip archive; before, they followed each other in one file.
A pickle can name any function to be called. Here each name must be on a fixed list, and none is ever imported.
"""

import collections
import io
import pickle
import pickletools
import zipfile
from collections.abc import Callable
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from jaxtyping import Shaped

from jaxcorr.io.buckets import as_path
from jaxcorr.io.files import PathLike, read_bytes

_ZIP_TAG = b"PK\x03\x04"
_LEGACY_TAG = (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
_MAX_COMPRESSION = 100

_STORAGE_TYPES = {
    "FloatStorage": np.float32,
    "DoubleStorage": np.float64,
    "HalfStorage": np.float16,
    "BFloat16Storage": ml_dtypes.bfloat16,
    "LongStorage": np.int64,
    "IntStorage": np.int32,
    "ShortStorage": np.int16,
    "CharStorage": np.int8,
    "ByteStorage": np.uint8,
    "BoolStorage": np.bool_,
}
# What training scripts save beside the weights. These are read as placeholders.
_BYSTANDERS = (
    "__builtin__.set",
    "builtins.set",
    "_codecs.encode",
    "argparse.Namespace",
    "collections.Counter",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
    "numpy.core.multiarray._reconstruct",
    "numpy.core.multiarray.scalar",
    "numpy.dtype",
    "numpy.ndarray",
    "pathlib.PosixPath",
    "pathlib.WindowsPath",
    "pathlib._local.PosixPath",
    "pathlib._local.WindowsPath",
    "torch.Size",
    "torch.device",
)
EXTRAS = "extra_params"  # Where ptlflow keeps numbers that belong with the weights.
_WRAPPERS = ("state_dict", "model_state_dict", "model")


class _Refused(Exception):
    """The pickle names something that is not on the list."""


class _Tensor(NamedTuple):
    storage: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Unpickler(pickle.Unpickler):
    """Builds containers and descriptions of tensors, and notes the type of every storage."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(io.BytesIO(_next_pickle(file)), encoding="latin1")
        self.types: dict[str, np.dtype] = {}

    def find_class(self, module_name: str, global_name: str, /) -> Any:
        # A pickle can set attributes of what it is given, so it gets only built-in types and throwaway objects.
        name = f"{module_name}.{global_name}"
        if name == "collections.OrderedDict":
            return collections.OrderedDict
        if name in ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2"):
            return lambda *fields: _Tensor(*fields[:4])
        if name == "torch._utils._rebuild_parameter":
            return lambda tensor, *_: tensor
        if module_name in ("torch", "torch.cuda") and global_name in _STORAGE_TYPES:
            return global_name
        if name in _BYSTANDERS:
            return type("Placeholder", (), dict.fromkeys(("__init__", "__setstate__"), lambda *_: None))
        raise _Refused(name)

    def persistent_load(self, pid: Any, /) -> str:
        _, kind, key, _, _, *view = pid
        if any(view):
            raise _Refused("a view of a storage")
        self.types[key] = np.dtype(_STORAGE_TYPES[kind])
        return key


def _next_pickle(file: io.BytesIO) -> bytes:
    """Cuts one pickle from the file. Python would allocate whatever a damaged length or index in it asks for."""
    start = file.tell()
    for count, (operation, argument, _) in enumerate(pickletools.genops(file)):
        if operation.name.endswith("PUT") and int(argument or 0) > count:
            raise pickle.UnpicklingError
    return file.getbuffer()[start : file.tell()].tobytes()


def _open_zip(data: bytes) -> tuple[Any, Callable[[str], np.ndarray]]:
    archive = zipfile.ZipFile(io.BytesIO(data))
    if sum(entry.file_size for entry in archive.infolist()) > _MAX_COMPRESSION * len(data):
        raise zipfile.BadZipFile
    (folder,) = (name.removesuffix("data.pkl") for name in archive.namelist() if name.endswith("/data.pkl"))
    if f"{folder}byteorder" in archive.namelist() and archive.read(f"{folder}byteorder") != b"little":
        raise _Refused("big-endian numbers")
    unpickler = _Unpickler(io.BytesIO(archive.read(f"{folder}data.pkl")))
    return unpickler.load(), lambda key: np.frombuffer(archive.read(f"{folder}data/{key}"), unpickler.types[key])


def _open_legacy(data: bytes) -> tuple[Any, Callable[[str], np.ndarray]]:
    file = io.BytesIO(data)
    _tag, _version, _machine, unpickler, keys = (_Unpickler(file) for _ in range(5))
    content, position, storages = unpickler.load(), file.tell(), {}
    for key in keys.load():
        count = int.from_bytes(data[position : position + 8], "little")
        storages[key] = np.frombuffer(data, unpickler.types[key], count, position + 8)
        position += 8 + storages[key].nbytes
    return content, storages.__getitem__


def _view(tensor: _Tensor, storage: np.ndarray) -> np.ndarray:
    """NumPy checks that the view stays inside the storage."""
    size = storage.itemsize
    if not storage.size:
        return storage.reshape(tensor.shape)
    strides = [int(stride) * size for stride in tensor.strides]
    return np.ndarray(tensor.shape, storage.dtype, storage.view(np.uint8), int(tensor.offset) * size, strides)


def _extras(content: Any) -> dict[str, _Tensor | np.ndarray]:
    """The tensors and the lists of floats among the `EXTRAS`."""
    for key in ("hyper_parameters", EXTRAS):
        content = dict.get(content, key) if isinstance(content, dict) else None
    return {
        f"{EXTRAS}.{key}": value if isinstance(value, _Tensor) else np.array(value)
        for key, value in (dict.items(content) if isinstance(content, dict) else ())
        if isinstance(value, _Tensor) or (isinstance(value, list | tuple) and set(map(type, value)) == {float})
    }


def is_checkpoint(path: PathLike) -> bool:
    """Whether the file starts like a PyTorch checkpoint."""
    with as_path(path).open("rb") as file:
        start = file.read(32)
    return start.startswith(_ZIP_TAG) or _LEGACY_TAG in start


def read_checkpoint(path: PathLike) -> dict[str, Shaped[np.ndarray, "..."]]:
    """Reads the weights that `torch.save` wrote, in either serialisation, and runs nothing from the file.

    They may be at the top level, or under `state_dict`, `model_state_dict` or `model`.
    """
    data = read_bytes(path)
    if not is_checkpoint(path):
        raise ValueError(f"{path} is not a PyTorch checkpoint.")
    try:
        content, read_storage = (_open_zip if data.startswith(_ZIP_TAG) else _open_legacy)(data)
        extras = _extras(content)
        if isinstance(content, dict):
            content = next((content[key] for key in _WRAPPERS if isinstance(dict.get(content, key), dict)), content)
        items = [*dict.items(content), *extras.items()] if isinstance(content, dict) else ()
        tensors = {key: value for key, value in items if isinstance(key, str) and isinstance(value, _Tensor)}
        storages = {key: read_storage(key) for key in {tensor.storage for tensor in tensors.values()}}
        arrays = {key: _view(tensor, storages[tensor.storage]) for key, tensor in tensors.items()}
    except _Refused as error:
        raise ValueError(
            f"{path} holds {str(error)[:100]}, which is not a plain tensor or container, so it is not loaded. "
            "If you trust the file, open it in PyTorch and save only the model's state_dict()."
        ) from None
    except Exception:  # A damaged pickle or archive can raise nearly anything.
        raise ValueError(f"{path} is cut off, damaged or not a PyTorch checkpoint; download it again.") from None
    if not arrays:
        raise ValueError(f"{path} holds no weights at its top level or under {', '.join(_WRAPPERS)}.")
    return arrays | {key: value for key, value in extras.items() if isinstance(value, np.ndarray)}
