"""C source to a loaded library, through a cache on disk."""

import contextlib
import ctypes
import functools
import hashlib
import os
import shlex
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

# No -ffast-math, which would lose NaN, and no contraction, under which a * b - b * a isn't 0.
C_FLAGS = (
    "-O2 -march=native -ffp-contract=off -fno-math-errno -fno-trapping-math -fwrapv "
    "-fopenmp -shared -fPIC -pipe -w -Wl,--as-needed"
)


def c_command() -> list[str]:
    name, *options = shlex.split(os.environ.get("CC", "")) or ["gcc"]
    if not (program := shutil.which(name)):
        raise OSError(f"there is no C compiler called {name}")
    return [program, *C_FLAGS.split(), *options]


@functools.cache
def cpu_features() -> str:
    with open("/proc/cpuinfo") as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), "")


def kernel_folder() -> Path:
    """The cache. Its files get run, so it must be one that only this user can write to."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(os.environ.get("BLUEPRINT_CACHE") or Path(caches, "blueprint")).absolute()
    folder = folder / f"kernels-{os.getuid()}"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if folder.stat().st_uid != os.getuid() or folder.stat().st_mode & 0o022:
        raise PermissionError(f"others can write to {folder}")
    return folder


def compile_c(source: str, command: list[str], target: Path) -> None:
    """The library is followed by its checksum: loading a damaged one could end the process."""
    command = [*command, "-x", "c", "-", "-o", str(target), "-lm"]
    done = subprocess.run(command, input=source, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise OSError(f"{command[0]} failed: {done.stderr.strip()[:1000]}")
    content = target.read_bytes()
    target.write_bytes(content + hashlib.sha256(content + target.name.encode()).digest())


def load_c(source: str) -> ctypes.CDLL:
    """Raises OSError if this machine can't compile or load it."""
    command = c_command()
    compiler = os.stat(command[0])
    key = repr((source, command, compiler.st_size, compiler.st_mtime, cpu_features()))
    name = f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.so"
    with contextlib.suppress(OSError):
        cached = kernel_folder() / name
        content = cached.read_bytes()
        if hashlib.sha256(content[:-32] + name.encode()).digest() == content[-32:]:
            return ctypes.CDLL(str(cached))
    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch, name)
        compile_c(source, command, built)
        with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=kernel_folder()) as near:
            os.replace(shutil.copy(built, near), cached)
            return ctypes.CDLL(str(cached))
        return ctypes.CDLL(str(built))


def load_or_warn(source: str) -> ctypes.CDLL | None:
    try:
        return load_c(source)
    except OSError as error:
        warnings.warn(f"using plain torch, which is slower: {error}", stacklevel=1)
        return None
