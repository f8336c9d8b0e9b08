"""nnmat: a neural hyperelastic law, from tissue tests and a scan to wall stress.

Each public name is loaded on first use, so `import nnmat` loads neither torch nor dolfinx.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "errors": ["NNMatError", "InputError", "SolveError", "SetupError"],
    "material": ["Material", "Model"],
    "files": ["load_material", "load_model", "save"],
    "exporting": ["export"],
    "trainer.tissue": ["Tests"],
    "trainer.reading": ["read_tests"],
    "trainer.datasets": ["mouse_cohort", "synthetic_cohort"],
    "trainer.training": ["train"],
    "trainer.fitting": ["fit"],
    "trainer.predicting": ["predict", "predictive_band", "r_squared"],
    "trainer.plots": ["plot_fit"],
    "trainer.evaluating": ["evaluate"],
    "meshes.wall": ["Wall"],
    "meshes.shapes": ["aneurysm", "tube"],
    "meshes.meshing": ["mesh"],
    "fem_plugin.energy": ["strain_energy"],
    "fem_plugin.analysis": ["wall_stress"],
    "fem_plugin.result": ["Result"],
    "fem_plugin.batch": ["wall_stress_table"],
    "fem_plugin.calibration": ["calibrate"],
    "verification.suite": ["verify"],
    "main_job": ["demo"],
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'nnmat' has no attribute '{name}'")
    try:
        return getattr(import_module(f"nnmat.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in ("dolfinx", "ufl", "basix", "petsc4py", "mpi4py"):
            raise
        from nnmat.errors import InputError

        raise InputError(
            "this needs dolfinx 0.11, which pip cannot install; run "
            "`conda install -c conda-forge fenics-dolfinx=0.11 mpich` and install nnmat in that environment"
        ) from error


def __dir__() -> list[str]:
    return __all__
