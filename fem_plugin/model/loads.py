"""The options that load and hold a wall. One that adds a force names the function that makes its term."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypedDict

from nnmat import units
from nnmat.options import Measure, Option
from nnmat.units import Quantity

if TYPE_CHECKING:
    import ufl
    from dolfinx import fem
    from ufl.core.expr import Expr

    from nnmat.fem_plugin.model.building import Site
    from nnmat.fem_plugin.model.terms import Term
    from nnmat.meshes.io.domain import Domain

type Terms = Callable[[Domain, Expr, Expr], ufl.Form]
"""Further terms of the residual, for a displacement u and a test function v."""
type Conditions = Callable[[Domain], Sequence[fem.DirichletBC]]
"""Boundary conditions on `domain.space`."""

# No living aorta is imaged above 300 mmHg, but a burst test or a sweep goes far higher.
PRESSURE = Measure(units.STRESS, "mmHg", usual=(30, 300), limits=(0, 1000), zero=True)
IMAGED = Measure(units.STRESS, "mmHg", usual=(30, 200), limits=(0, 300), zero=True)
SUPPORT = Measure(units.SUPPORT, "kPa/mm", usual=(0.001, 100), zero=True)
# Below its limit, tissue would be as compressible as a sponge.
BULK = Measure(units.STRESS, "MPa", usual=(1, 1e5), limits=(0.5, 1e8))
# A mouse's aorta reaches 1.8.
STRETCH = Measure(units.RATIO, "", usual=(1, 1.5), limits=(0.8, 2), cure="it is a ratio of lengths, such as 1.18")
OPENING = Measure({"": 1.0}, "", usual=(20, 250), limits=(0, 330), zero=True, cure="it is in degrees, such as 160")
MOTION = Measure(units.LENGTH, "mm", usual=(-25, 25), limits=(-200, 200))  # the annulus moves by 12 mm


@dataclass(frozen=True)
class Force(Option):
    """An option whose value, unless it is zero, makes a term. The term acts from the image on."""

    term: Callable[[Any, Site], Term] | None = None


class LoadOptions(TypedDict, total=False):
    """The keywords of `nnmat.wall_stress` that the solver reads."""

    pressure: Annotated[Quantity, Option("at which to give the stress", "PRESSURE", PRESSURE, "120mmHg", "Pressure")]
    imaged_at: Annotated[
        Quantity, Option("in the geometry as given; 0 if unloaded", "PRESSURE", IMAGED, "80mmHg", "Imaged at")
    ]
    ends: Annotated[
        str,
        Option(
            "clamped or sliding; free leaves them to bcs of your own",
            "HOW",
            default="clamped",
            title="Ends",
            choices=("clamped", "sliding", "free"),
        ),
    ]
    support: Annotated[
        Quantity,
        Force(
            "of the tissue around, anchored at the image, such as 0.5kPa/mm",
            "STIFFNESS",
            SUPPORT,
            0,
            "Tissue support",
            term=lambda stiffness, site: site.springs(stiffness),
        ),
    ]
    bulk_modulus: Annotated[Quantity, Option("of all tissue", "STRESS", BULK, "50MPa", "Bulk modulus")]
    porous_thrombus: Annotated[bool, Option("the blood's pressure passes through the thrombus to the wall")]
    prestretch: Annotated[
        float, Option("the wall's axial stretch in the image", "RATIO", STRETCH, 1, "Axial prestretch")
    ]
    opening_angle: Annotated[
        float,
        Option(
            "by which a ring of the unloaded wall springs open: the part of 360 degrees that it then lacks",
            "DEGREES",
            OPENING,
            0,
            number=float,
        ),
    ]
    end_motion: Annotated[
        Quantity | Sequence[Quantity] | None,
        Option("of one end with the pulse: outward, or along x, y and z", "LENGTH", MOTION, nargs="+"),
    ]
    moving_end: Annotated[
        int | Sequence[float] | None,
        Option("its number, or a point near it (default the root, or else the inlet)", "N", nargs="+", number=float),
    ]
    engine: Annotated[
        Literal["kernel", "ufl"],
        Option("kernel (default), or ufl for dolfinx to assemble the energy", "NAME", choices=("kernel", "ufl")),
    ]
    terms: Annotated[
        Terms | None,
        Force("terms(domain, u, v) adds to the residual", python_only=True, term=lambda own, site: site.ufl(own)),
    ]
    bcs: Annotated[Conditions | None, Option("bcs(domain) lists boundary conditions", python_only=True)]
