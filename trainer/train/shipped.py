"""Rebuild a shipped model: python -m nnmat.trainer.train.shipped NAME [the mouse cohort's MATLAB file]."""

import sys

from nnmat.materials.files import SHIPPED
from nnmat.trainer.data.cohorts import mouse_cohort, synthetic_class
from nnmat.trainer.train.optimiser import train

# The median and the spread of each class's extensibility. The first spans the published distensibility of all adult
# ages, and the second has that of abdominal aneurysms.
HUMAN, ABDOMINAL = (1.05, 0.65), (0.155, 0.0)

if __name__ == "__main__":
    name, *path = sys.argv[1:]
    cohorts = {
        "human-aorta-synthetic": lambda: synthetic_class("human aortas", *HUMAN),
        "abdominal-aneurysm-synthetic": lambda: synthetic_class("abdominal aneurysms", *ABDOMINAL),
        "mouse-aorta": lambda: mouse_cohort(*path),
    }
    train(cohorts[name](), progress=True).save(SHIPPED / f"{name}.json")
