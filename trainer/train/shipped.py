"""Rebuild a shipped model: python -m nnmat.trainer.train.shipped NAME [the mouse cohort's MATLAB file]."""

import sys

from nnmat.io.materials import SHIPPED
from nnmat.trainer.data.cohorts import mouse_cohort, synthetic_cohort
from nnmat.trainer.train.optimiser import train

if __name__ == "__main__":
    name, *path = sys.argv[1:]
    cohorts = {"human-aorta-synthetic": synthetic_cohort, "mouse-aorta": lambda: mouse_cohort(*path)}
    train(cohorts[name](), progress=True).save(SHIPPED / f"{name}.json")
