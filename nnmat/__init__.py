"""nnmat: a neural hyperelastic law, from tissue tests and a scan to wall stress.

Each public name is loaded on first use, so `import nnmat` loads neither torch nor dolfinx.
"""

import lazy_loader

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    try:
        return _load(name)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("dolfinx", "ufl", "basix", "petsc4py", "mpi4py"):
            raise
        from nnmat.errors import InputError

        raise InputError(
            "this needs dolfinx 0.11, which pip cannot install; run "
            "`conda install -c conda-forge fenics-dolfinx=0.11 mpich` and install nnmat in that environment"
        ) from error
