"""Compiling a traced kernel once, and calling it on NumPy arrays."""

import atexit
import ctypes
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from nnmat.errors import SetupError
from nnmat.io.writer import writing_file
from nnmat.mechanics.trace import Trace

FLAGS = ["-O2", "-march=native", "-fno-math-errno", "-fno-signed-zeros", "-fno-trapping-math", "-shared", "-fPIC", "-w"]
FLAGS += ["-fno-tree-vectorize", "-ffp-contract=fast"]

# Each variable of a trace holds four lanes, so that the arithmetic is SIMD throughout.
PRELUDE = """#include <math.h>
typedef double v __attribute__((vector_size(32)));
typedef long long mask __attribute__((vector_size(32)));
#define ZERO ((v){0, 0, 0, 0})
#define EACH(f, x) ((v){f(x[0]), f(x[1]), f(x[2]), f(x[3])})
#define SELECT(t, a, b) ((v)((((ZERO + t) >= ZERO) & (mask)(ZERO + a)) | (~((ZERO + t) >= ZERO) & (mask)(ZERO + b))))
"""
# Here the lanes are four rows. A stride of 0 shares one row among all. Past the last row, the lanes repeat it.
_FRAME = """#define ROW(k, l) (data[k] + stride[k] * (start + l < rows ? start + l : rows - 1))
#define LOAD(name, k, size) v name[size]; \\
  for (int i = 0; i < size; i++) name[i] = (v){ROW(k, 0)[i], ROW(k, 1)[i], ROW(k, 2)[i], ROW(k, 3)[i]};
#define STORE(name, k, size) \\
  for (int l = 0; l < 4; l++) { double *row = ROW(k, l); for (int i = 0; i < size; i++) row[i] = name[i][l]; }
void kernel(long rows, double *const *data, const long *stride) {
for (long start = 0; start < rows; start += 4) {
%s
}}
"""

Kernel = Callable[..., list[np.ndarray]]


@cache
def cache_folder() -> Path:
    """Where compiled kernels are kept. With no home to write to, they last as long as the process."""
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nnmat"
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError, RuntimeError:
        folder = Path(tempfile.mkdtemp(prefix="nnmat-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@cache
def _processor() -> tuple[object, ...]:
    """What compiled code depends on. Like nodes of a cluster share it."""
    described = Path("/proc/cpuinfo")
    features = re.search(r"^(flags|Features).*", described.read_text() if described.exists() else "", re.M)
    return platform.machine(), platform.libc_ver(), features[0] if features else platform.processor()


def _is_whole(path: Path) -> bool:
    """A kernel ends in the digest of the rest. Loading a damaged one could crash the process."""
    content = path.read_bytes() if os.access(path, os.R_OK) else b""
    return hashlib.sha256(content[:-32]).digest() == content[-32:]


def library(source: str) -> ctypes.CDLL:
    """C source, compiled once and loaded."""
    path = cache_folder() / f"{hashlib.sha256(repr((source, FLAGS, _processor())).encode()).hexdigest()[:24]}.so"
    if not _is_whole(path):
        compiler = shutil.which("cc", path=os.pathsep.join([f"{sys.prefix}/bin", *os.get_exec_path()]))
        if compiler is None:
            raise SetupError("no C compiler (cc) was found; install gcc in this environment")
        # The file appears whole or not at all, so neither a rival run nor a killed one can spoil it.
        with writing_file(path) as temporary:
            command = [compiler, *FLAGS, "-x", "c", "-", "-o", str(temporary), "-lm"]
            if (done := subprocess.run(command, input=source, text=True, capture_output=True)).returncode:
                raise SetupError(f"{compiler} cannot compile the kernel: {done.stderr.strip()[-300:]}")
            temporary.write_bytes((content := temporary.read_bytes()) + hashlib.sha256(content).digest())
    return ctypes.CDLL(str(path))


def compile_kernel(trace: Trace, inputs: dict[str, int], outputs: dict[str, int]) -> Kernel:
    """A function of one array (rows, ...) for each input, by size, that returns one (rows, size) for each output.

    An input of a single row is shared by all rows.
    """
    body = [f"LOAD({name}, {k}, {size})" for k, (name, size) in enumerate(inputs.items())]
    body += [f"v {name}[{size}];" for name, size in outputs.items()] + trace.lines
    body += [f"STORE({name}, {k}, {size})" for k, (name, size) in enumerate(outputs.items(), len(inputs))]
    function = library(PRELUDE + _FRAME % "\n".join(body)).kernel
    function.argtypes = [ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]
    function.restype = None

    def kernel(*arguments: np.ndarray) -> list[np.ndarray]:
        rows = len(arguments[0])
        given = [np.ascontiguousarray(a, float).reshape(-1, n) for a, n in zip(arguments, inputs.values(), strict=True)]
        if any(len(array) not in (1, rows) for array in given):
            raise ValueError("the kernel's inputs differ in their number of rows")
        results = [np.empty((rows, size)) for size in outputs.values()]
        pointers = np.array([array.ctypes.data for array in given + results], dtype=np.uintp)
        strides = np.array([array.shape[1] * (len(array) > 1) for array in given + results], dtype=np.long)
        function(rows, pointers.ctypes.data, strides.ctypes.data)
        return results

    return kernel
