import ast
import re
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT

import nnmat

SOLVER = {"dolfinx", "ufl", "basix", "petsc4py", "mpi4py"}
# What each folder may not import. The command line reaches the others by nnmat's public names.
FORBIDDEN = {
    "nnmat": {"nnmat.meshes", "nnmat.trainer", "nnmat.fem_plugin", "nnmat.verification", *SOLVER},
    "meshes": {"nnmat.trainer", "nnmat.fem_plugin", "nnmat.verification", "nnmat.cli", "torch", *SOLVER},
    "trainer": {"nnmat.fem_plugin", "nnmat.verification", "nnmat.cli", *SOLVER},
    "fem_plugin": {"nnmat.trainer", "nnmat.verification", "nnmat.cli", "torch"},
    "verification": {"nnmat.cli"},
}


def imports(node):
    """Every module that is imported when the code runs."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child)


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_imports_point_down(folder):
    found = [
        (path.name, name) for path in (ROOT / folder).rglob("*.py") for name in imports(ast.parse(path.read_text()))
    ]
    # These two are loaded only where dolfinx is in use.
    found = [
        (file, name)
        for file, name in found
        if file not in ("ufl_backend.py", "domain.py") or name.split(".")[0] not in SOLVER
    ]
    assert found
    assert [
        (file, name) for file, name in found if any(f"{name}.".startswith(f"{bad}.") for bad in FORBIDDEN[folder])
    ] == []


def test_the_references_share_no_code_with_the_product():
    assert not any(
        name.startswith("nnmat")
        for name in imports(ast.parse((ROOT / "verification/references/closed_forms.py").read_text()))
    )


def test_an_editor_sees_the_true_signature_of_every_public_name(tmp_path):
    """mypy reads an installed copy, as a user's editor does."""
    shutil.copytree(ROOT / "nnmat", tmp_path / "nnmat")
    for folder in set(FORBIDDEN) - {"nnmat"}:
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
