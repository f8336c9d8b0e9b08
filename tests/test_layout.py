import ast
import graphlib
import re
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT

import nnmat

SOLVER = {"dolfinx", "ufl", "basix", "petsc4py", "mpi4py"}
# The layers from the top down, and the libraries that each must not import. One imports only from those below it.
LAYERS = {
    "nnmat/cli": {"torch", *SOLVER},
    "verification": set(),
    "patients": {"torch"},
    "trainer": SOLVER,
    "fem_plugin": {"torch"},
    "meshes": {"torch", *SOLVER},
    "nnmat/codegen": SOLVER,
    "nnmat/materials": SOLVER,
    "nnmat/mechanics": SOLVER,
    "nnmat/laws": SOLVER,
    "nnmat/io": SOLVER,
}
FOLDERS = [name for name in LAYERS if "/" not in name]


def imports(node):
    """Every module that is imported when the code runs."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


def module(path):
    return "nnmat." + str(path).removeprefix("nnmat/").removesuffix(".py").replace("/", ".")


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    above = [module(name) for name in list(LAYERS)[: list(LAYERS).index(layer)]]
    for path in (ROOT / layer).rglob("*.py"):
        # These two are loaded only where dolfinx is in use.
        forbidden = above if path.name in ("ufl_backend.py", "domain.py") else [*above, *LAYERS[layer]]
        found = imports(ast.parse(path.read_text()))
        assert [name for name in found if any(f"{name}.".startswith(f"{bad}.") for bad in forbidden)] == [], path


def test_the_core_has_no_circle_of_imports():
    paths = {module(path.relative_to(ROOT)): path for path in (ROOT / "nnmat").rglob("*.py")}
    graph = {
        name: {part for one in imports(ast.parse(path.read_text())) for part in (one, one.rpartition(".")[0])}
        for name, path in paths.items()
    }
    assert set(paths) < set(graphlib.TopologicalSorter(graph).static_order())


def test_the_help_needs_no_numerical_library():
    program = "import sys, nnmat.cli; nnmat.cli.options.parser(); assert not {'numpy', 'dolfinx'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_references_share_no_code_with_the_product():
    assert not any(
        name.startswith("nnmat")
        for name in imports(ast.parse((ROOT / "verification/references/closed_forms.py").read_text()))
    )


def test_an_editor_sees_the_true_signature_of_every_public_name(tmp_path):
    """mypy reads an installed copy, as a user's editor does."""
    shutil.copytree(ROOT / "nnmat", tmp_path / "nnmat")
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, tmp_path / "nnmat" / folder)
    (tmp_path / "user.py").write_text(
        "import nnmat\n" + "".join(f"reveal_type(nnmat.{name})\n" for name in nnmat.__all__)
    )
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--config-file",
        ROOT / "pyproject.toml",
        "--follow-imports=silent",
        "user.py",
    ]
    revealed = re.findall(
        r'Revealed type is "(.*)"', subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    )
    assert len(revealed) == len(nnmat.__all__) and all(text.startswith("def (") for text in revealed)
    assert not any("**options: Any" in text for text in revealed)
