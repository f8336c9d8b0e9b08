"""Using Gmsh, which has one global state, without disturbing a session of the user's own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import gmsh


@contextmanager
def gmsh_model(options: Mapping[str, float]) -> Iterator[None]:
    """A new, quiet model with some options set."""
    if not (borrowed := gmsh.isInitialized()):
        gmsh.initialize(readConfigFiles=False, interruptible=False)
    options = {"General.Terminal": 0, **options}
    model, before = gmsh.model.getCurrent(), {name: gmsh.option.getNumber(name) for name in options}
    for name, value in options.items():
        gmsh.option.setNumber(name, value)
    gmsh.model.add("nnmat")
    try:
        yield
    finally:
        gmsh.model.remove()
        for name, value in before.items():
            gmsh.option.setNumber(name, value)
        gmsh.model.setCurrent(model) if borrowed else gmsh.finalize()
