"""Reads model sources, and writes files atomically."""

import os
import shutil
import uuid
from pathlib import Path

type PathLike = str | os.PathLike[str]
# The path of a model file, or its content.
type ModelSource = PathLike | bytes | bytearray | memoryview


def is_model_source(value: object) -> bool:
    """Return whether `value` is a path or a byte buffer."""
    return isinstance(value, (str, os.PathLike, bytes, bytearray, memoryview))


def read_model_source(source: ModelSource) -> bytes:
    """Return the content of the file at `source`, or `source` itself if it is a buffer."""
    if not is_model_source(source):
        raise TypeError(f"the model file must be a path or bytes, got {type(source).__name__}")
    if isinstance(source, (str, os.PathLike)):
        return Path(source).expanduser().read_bytes()
    return bytes(source)


def write_atomically(path: PathLike, content: bytes) -> None:
    """Write `content` to `path`, so that a crash leaves either the old or the new content."""
    target = Path(path).expanduser()
    if target.exists() and not target.is_file():
        # A pipe or a device must not be replaced.
        target.write_bytes(content)
        return
    target = target.resolve()
    temp_path = target.with_name(f".gbrs-{uuid.uuid4().hex}.tmp")
    try:
        with temp_path.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temp_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temp_path.replace(target)
    except OSError as error:
        # The message must name the user's path, not the temporary one.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        temp_path.unlink(missing_ok=True)
