"""The options of a stress analysis, beyond those of meshing and of loading."""

import runpy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

from nnmat import units
from nnmat.errors import InputError, readable, reading
from nnmat.fem_plugin.model.loads import PRESSURE, LoadOptions
from nnmat.meshes.options import Field, MeshOptions
from nnmat.options import Measure, Option, declared, existing, keywords, point, yes_or_no
from nnmat.units import Quantity

if TYPE_CHECKING:
    from nnmat.fem_plugin.model.case import EnergyFunction
    from nnmat.materials.files import MaterialLike

type Tissue = MaterialLike | EnergyFunction | ModuleType
type Materials = Tissue | Sequence[tuple[Quantity, Tissue]]
"""One material, or (share of the thickness, material) for each layer from the lumen outward."""
type Bound = Quantity | Sequence[float]
"""A distance along the centreline, or a point in mm."""

RESULT_FILES = ("wall.vtu", "wall_surface.vtk", "surface.npz", "report.html", "summary.json")  # which every result has
STRENGTH = Measure(units.STRESS, "kPa", usual=(100, 5000), limits=(10, 1e5))  # aortas tear at 300 to 3000 kPa
NORMAL = Measure(units.LENGTH, "mm", usual=(14, 32), limits=(8, 50))  # an infrarenal aorta is about 20 mm wide
AGE = Measure({"": 1.0}, "", limits=(20, 95), cure="published values reach from 20 to 95 years")
THICKNESS_SD = Measure(units.LENGTH, "mm", usual=(0.005, 1), zero=True)
PRESSURE_SD = Measure(units.STRESS, "mmHg", usual=(1, 40), zero=True)


SITES = ("ascending", "descending", "thoracic", "abdominal", "iliac", "branch")
# The defaults of published studies of abdominal aneurysms. BioPARR is linear, so its solids are stiff enough to strain
# little, and its geometry is taken as imaged at the pressure.
PROTOCOLS: dict[str, dict[str, Any]] = {
    "bioparr": {
        "material": "neo-hooke:c10=20MPa",
        "thrombus_material": "neo-hooke:c10=1MPa",
        "bulk_modulus": "2000MPa",
        "thickness": "1.5mm",
    },
    "maier-2010": {"material": "raghavan-vorp", "thickness": "1mm", "imaged_at": "87mmHg", "pressure": "121mmHg"},
    "raghavan-2000": {"material": "raghavan-vorp", "thickness": "1.9mm", "imaged_at": 0},
}


def tissue(given: Tissue, flag: str = "") -> Any:
    """A material, or an energy of the user's own."""
    from nnmat.fem_plugin.model.case import UflEnergy
    from nnmat.materials.files import load_material

    return UflEnergy.of(given) if callable(given) or isinstance(given, ModuleType) else load_material(given)


def bounds(given: Sequence[Any], flag: str) -> list[float | tuple[float, ...]]:
    """Two distances, or two points. The command line gives those as six numbers."""
    pair: Sequence[Any] = [given[:3], given[3:]] if len(given) == 6 else given
    if len(pair) != 2:
        raise InputError(f"{flag} needs two distances or two points")
    distance = Measure(units.LENGTH, "mm", zero=True)
    return [distance(one, flag) if isinstance(one, str | int | float) else point(one, flag) for one in pair]


def _by_name(typed: list[list[str]]) -> dict[str, list[str]]:
    if twice := [name for i, (name, *_) in enumerate(typed) if name in [earlier[0] for earlier in typed[:i]]]:
        raise InputError(f'--segment "{twice[0]}" is given twice')
    return {name: rest for name, *rest in typed}


def _each(read: Callable[[Any, str], Any]) -> Callable[[Mapping[Any, Any], str], dict[Any, Any]]:
    return lambda given, flag: {readable(str(name)): read(one, f"{flag} {name}") for name, one in given.items()}


def _sex(given: str, flag: str) -> str:
    if (word := given.strip().casefold()) not in ("male", "m", "man", "female", "f", "woman", "w"):
        raise InputError(f'{flag} is "{given}"; it must be male or female')
    return "male" if word[0] == "m" else "female"


class StressOptions(MeshOptions, LoadOptions, total=False):
    """The keywords of `nnmat.wall_stress`."""

    thrombus_material: Annotated[Tissue, Option("of the thrombus", "MATERIAL", tissue, "thrombus")]
    calcification_material: Annotated[Tissue, Option("of calcification", "MATERIAL", tissue, "calcification")]
    regions: Annotated[
        Mapping[str | int, Tissue] | None,
        Option(
            "a material for a tag, a set's name or FIELD=VALUE",
            ("TAG", "MATERIAL"),
            _each(tissue),
            nargs=2,
            repeated=dict,
            name="region",
        ),
    ]
    vary: Annotated[
        Mapping[str, str | Field] | None,
        Option("take a subject parameter from a field of the file", ("PARAMETER", "FIELD"), nargs=2, repeated=dict),
    ]
    age: Annotated[
        float | None, Option("moves the default material to that age's stiffness", "YEARS", AGE, number=float)
    ]
    sex: Annotated[str | None, Option("female or male, for the wall's strength", "SEX", _sex)]
    family_history: Annotated[
        str | bool | None, Option("of abdominal aneurysm, for the strength", "yes|no", yes_or_no, nargs="?")
    ]
    normal_diameter: Annotated[Quantity, Option("of the healthy infrarenal aorta, for the strength", "LENGTH", NORMAL)]
    strength: Annotated[
        Quantity | Sequence[Quantity],
        Option("of the wall: one, or circumferential, axial and shear", "STRESS", STRENGTH, nargs="+"),
    ]
    inlet: Annotated[
        Sequence[float] | None,
        Option("a point near the end where distances start", ("X", "Y", "Z"), point, nargs=3, number=float),
    ]
    segments: Annotated[
        Mapping[str, Sequence[Bound]] | None,
        Option(
            "a stretch to report, between two distances (20mm 60mm) or two points (X Y Z X Y Z); may be repeated",
            ("NAME", "BOUND"),
            _each(bounds),
            nargs="+",
            repeated=_by_name,
            name="segment",
        ),
    ]
    aneurysm: Annotated[
        Sequence[Bound] | None,
        Option("where it lies, in place of the search: bounds as for --segment", "BOUND", bounds, nargs="*"),
    ]
    site: Annotated[str | None, Option("of the aneurysm, in place of the landmarks", "SITE", choices=SITES)]
    protocol: Annotated[
        str | None, Option("take the defaults of a published study", "NAME", title="Protocol", choices=list(PROTOCOLS))
    ]
    segment_labels: Annotated[
        str | Path | None, Option("a segmentation whose labels are stretches to report", "FILE", existing)
    ]
    sweep: Annotated[
        Quantity | Sequence[Quantity] | None,
        Option("also solve in steps up to this pressure, or at each of several", "PRESSURE", PRESSURE, nargs="+"),
    ]
    unloaded: Annotated[bool, Option("also find the stress-free shape")]
    samples: Annotated[int, Option("give 90% intervals from N samples", "N", number=int)]
    thickness_sd: Annotated[Quantity, Option("standard deviation of the thickness", "LENGTH", THICKNESS_SD, 0)]
    pressure_sd: Annotated[Quantity, Option("standard deviation of the pressure", "PRESSURE", PRESSURE_SD, 0)]


# The ways to type the argument `material`. A table has no `energy`: only a command or a program may run a file.
MATERIALS = {
    "material": Option("a file, a shipped model, or such as hgo:c10=60kPa,k1=300kPa,k2=10,angle=38", "MATERIAL"),
    "layer": Option(
        "a layer of the wall; repeat from the lumen outward", ("SHARE", "MATERIAL"), nargs=2, repeated=list
    ),
}
ENERGY = {"energy": Option("run this Python file, and solve with its UFL strain_energy", "MODULE.py")}


def stress_keywords(parsed: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of `nnmat.wall_stress`, from parsed arguments."""
    options = keywords(parsed, declared(StressOptions))
    if "layer" in options:
        options["material"] = options.pop("layer")
    if "energy" in options:
        with reading(path := Path(options.pop("energy")), "a Python file"):
            options["material"] = module = ModuleType(readable(path.name))
            vars(module).update(runpy.run_path(str(path), run_name=module.__name__))
    return options
