"""C source to a loaded library, through a cache on disk."""

import contextlib
import ctypes
import functools
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

from blueprint.runtime.native.threads import with_threads

# No -ffast-math, which would lose NaN, and no contraction, under which a * b - b * a isn't 0.
C_FLAGS = (
    "-O2 -ffp-contract=off -fno-math-errno -fno-trapping-math -fwrapv "
    "-fopenmp-simd -shared -fPIC -pipe -w"
)
C_COMPILERS = ("gcc", "clang", "cc")


def c_flags() -> list[str]:
    """Only x86 has wider vectors to ask for, and not every compiler for Arm knows the option."""
    is_x86 = platform.machine() in ("x86_64", "amd64")
    return [*C_FLAGS.split(), *(["-march=native"] if is_x86 else [])]


def c_command() -> tuple[list[str], list[str]]:
    """`$CC` as its programs, such as `ccache gcc`, and its options."""
    try:
        words = shlex.split(os.environ.get("CC", ""))
    except ValueError as error:
        raise OSError(f"CC is no command: {error}") from None
    words = words or [next(filter(shutil.which, C_COMPILERS), " or ".join(C_COMPILERS))]
    end = max((n + 1 for n, word in enumerate(words) if shutil.which(word)), default=0)
    if end == 0 or (end < len(words) and not words[end].startswith(("-", "@"))):
        raise FileNotFoundError(f"there is no C compiler called {words[end]}")
    return [shutil.which(word) or word for word in words[:end]], words[end:]


@functools.cache
def cpu_features() -> str:
    """Where the system doesn't list them, a library serves only the machine that built it."""
    with contextlib.suppress(OSError, StopIteration), open("/proc/cpuinfo") as lines:
        return next(line for line in lines if line.startswith(("flags", "Features")))
    return f"{platform.system()} {platform.machine()} {platform.node()}"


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
    done = subprocess.run(
        command, input=source, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode:
        raise OSError(f"{command[0]} failed: {done.stderr.strip()[:1000]}")
    content = target.read_bytes()
    target.write_bytes(content + hashlib.sha256(content + target.name.encode()).digest())


def library_name(source: str | None, compiler: object) -> str:
    """A file name for this CPU. It is a pattern if the source or the compiler is None, for any."""
    parts = [
        "*" if part is None else hashlib.sha256(repr(part).encode()).hexdigest()[:24]
        for part in ((cpu_features(), C_FLAGS), source, compiler)
    ]
    return "-".join(parts) + ".so"


def load_cached(pattern: str) -> ctypes.CDLL | None:
    with contextlib.suppress(OSError):
        for file in sorted(kernel_folder().glob(pattern)):
            content = file.read_bytes()
            if hashlib.sha256(content[:-32] + file.name.encode()).digest() == content[-32:]:
                return with_threads(ctypes.CDLL(str(file)))
    return None


def load_c(source: str) -> ctypes.CDLL:
    """Raises OSError if this machine can't compile or load it."""
    if os.name != "posix" or ctypes.sizeof(ctypes.c_long) != 8:
        raise OSError("kernels in C need a 64-bit POSIX system, such as Linux or macOS")
    try:
        programs, options = c_command()
    except FileNotFoundError:
        # With no compiler here, what any compiler made of this source will do.
        if library := load_cached(library_name(source, None)):
            return library
        raise
    command = [*programs, *c_flags(), *options]
    versions = [(x.st_size, x.st_mtime) for x in map(os.stat, filter(os.path.isfile, programs))]
    name = library_name(source, (command, versions))
    if library := load_cached(name):
        return library
    with tempfile.TemporaryDirectory() as scratch:
        built = Path(scratch, name)
        compile_c(source, command, built)
        with contextlib.suppress(OSError), tempfile.TemporaryDirectory(dir=kernel_folder()) as near:
            cached = kernel_folder() / name
            os.replace(shutil.copy(built, near), cached)
            return with_threads(ctypes.CDLL(str(cached)))
        return with_threads(ctypes.CDLL(str(built)))


@functools.cache
def keep_freed_memory() -> None:
    """glibc gives freed memory back to the system once there is twice as much of it as the largest
    block that was ever freed, up to 32 MB. A model that needs only small tensors would then spend a
    third of each call on getting it again. These zeros are never touched, so they cost nothing."""
    bytes(2**25 - 2**16)


def load_or_warn(source: str) -> ctypes.CDLL | None:
    keep_freed_memory()
    try:
        return load_c(source)
    except OSError as error:
        warnings.warn(f"using plain torch, which is slower: {error}", stacklevel=1)
        return None
