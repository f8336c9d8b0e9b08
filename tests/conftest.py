import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import nnmat
from nnmat.laws.ops import Ops
from nnmat.mechanics.response import invariants

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent
HGO = "hgo:c10=60kPa,k1=300kPa,k2=10,angle=38"
MATERIALS = {
    "nnmat": "human-aorta-synthetic",
    "hgo": HGO,
    "goh": "goh:c10=30kPa,k1=250kPa,k2=12,angle=38,kappa=0.2",
    "four-fiber": "four-fiber:c10=30kPa,k1=200kPa,k2=8,angle=42,k1_circ=90kPa,k2_circ=3,k1_axial=50kPa,k2_axial=5",
    "mooney-rivlin": "mooney-rivlin:c10=140kPa,c01=25kPa",
    "yeoh": "yeoh:c10=160kPa,c20=-20kPa,c30=300kPa",
}


@pytest.fixture(params=MATERIALS)
def material(request):
    return nnmat.load_material(MATERIALS[request.param])


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("NNMAT_DATA", ROOT.parent / "shared/data"))
    if not folder.is_dir():
        expected = os.environ.get("NNMAT_DATA", os.environ.get("CI", "none")) != "none"
        (pytest.fail if expected else pytest.skip)(
            "the public data are absent; set NNMAT_DATA to their folder, or to none"
        )
    return folder.resolve()


@pytest.fixture(scope="session")
def cohort():
    return nnmat.synthetic_cohort(10, seed=5)


@pytest.fixture(scope="session")
def model(cohort):
    return nnmat.train(cohort)


@pytest.fixture(scope="session")
def patient():
    return nnmat.synthetic_cohort(1, seed=6)


@pytest.fixture
def deformations():
    return np.diag([1.15, 1.08, 0.81]) + 0.06 * np.random.default_rng(0).normal(size=(6, 3, 3))


def torch_energy(material, F):
    """The law's energy of F (3, 3, ...) in torch, whose autograd is a check of our own differentiation."""
    import torch

    ops = Ops(torch.exp, torch.log, torch.cos, torch.sin, lambda test, a, b: torch.where(test >= 0, a, b))
    I = invariants(ops, F, material.law.invariants)[0]
    return material.law.energy(ops, I, torch.tensor(material.weights), len(material.weights))
