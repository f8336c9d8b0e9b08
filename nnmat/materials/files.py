"""Model and material files, shipped models by name, and inline materials."""

import json
import runpy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from nnmat import units
from nnmat.errors import InputError, reading
from nnmat.io.output import write_json
from nnmat.laws.law import EXPERT_LAWS, LAWS, NNMAT, NNMAT_1, STRESSES, Law
from nnmat.laws.terms import NETWORKS, WIDE, Network, SparseLaw
from nnmat.materials.formula import formula_of, law_of
from nnmat.materials.material import Material, Model, Provenance, Restraint, Scatter, Uncertainty
from nnmat.materials.network import ClassNetwork
from nnmat.materials.published import PUBLISHED

# A file has the lowest version that holds it. In version 1, "nnmat" names an earlier form. Version 2 adds today's, a
# model's law and restraint, and laws of the user's own. Version 3 adds sparse laws, and those that shear across a wall.
VERSION = 3
UNITS = {"stress": "kPa", "length": "mm", "angle": "degrees from the circumferential direction"}
SHIPPED = Path(__file__).parents[1] / "models"
DEFAULT_MATERIAL = "human-aorta-synthetic"
ABDOMINAL_MATERIAL = "abdominal-aneurysm-synthetic"

MaterialLike = Material | Model | str | Path
ModelLike = Model | Law | Network | str | Path


def record(item: Model | Material) -> dict[str, Any]:
    """The content of a model or material file."""
    own, first = item.law is not LAWS.get(item.law.name), item.law is NNMAT_1
    law = {"law": NNMAT.name if first else item.law.name}
    named: dict[str, Any] = law | ({"columns": item.law.columns, "formula": formula_of(item.law)} if own else {})
    named = law | {"terms": list(item.law.columns)} if isinstance(item.law, SparseLaw) else named
    third = "terms" in named or {"cr", "zr"} & set(item.law.invariants) or "real" in item.law.columns.values()
    if isinstance(item, Model):
        content = asdict(replace(item, law=None))  # type: ignore[arg-type]
        del content["law"], content["network"]["columns"], content["network"]["angular"]
        version = 1 if first else 3 if third or not item.restraint.corners else 2
        added = {"restraint": content.pop("restraint"), **named}
        return {"format": "nnmat-model", "version": version, "units": UNITS, **content, **({} if first else added)}
    return {
        "format": "nnmat-material",
        "version": 3 if third else 1 + (own or item.law is NNMAT),
        "units": UNITS,
        **named,
        "provenance": asdict(item.provenance),
        "parameters": item.parameters,
        "r2": item.r2,
        "notes": item.notes,
        "weights": dict(zip(item.law.columns, item.weights.T)),
        "departure": np.broadcast_to(item.departure, item.weights.shape),
        "uncertainty": item.uncertainty and asdict(item.uncertainty),
        "model": item.model and record(_anonymous(item.model)),
    }


def _anonymous(model: Model) -> Model:
    """The class with numbers in place of its subjects' names: one patient's material is shared, the cohort is not."""
    numbered = {f"subject {i}": row for i, row in enumerate(model.subjects.values(), 1)}
    return replace(model, subjects=numbered, provenance=replace(model.provenance, source=model.cohort))


def save(item: Model | Material, path: str | Path) -> None:
    """Write a model or a material as self-contained JSON."""
    write_json(path, record(item))


def _array(values: Any, *shape: int) -> np.ndarray:
    array = np.array(values, dtype=float)
    if not np.isfinite(array).all() or array.ndim != len(shape):
        raise ValueError("an array is damaged")
    if any(size not in (-1, actual) for size, actual in zip(shape, array.shape)):
        raise ValueError("an array has the wrong size")
    return array


def _provenance(content: dict[str, Any]) -> Provenance:
    stretches = content["stretch_range"] and _array(content["stretch_range"], 2, 2).tolist()
    return Provenance(str(content["source"]), bool(content["synthetic"]), stretches)


def _law(content: dict[str, Any]) -> Law:
    if "terms" in content:
        return NETWORKS[content["law"]].law(content["terms"])
    if "formula" in content:
        law = law_of(str(content["law"]), content["formula"], content["columns"])
        formula_of(law)  # raises if it is damaged
        return law
    return NNMAT_1 if content["version"] == 1 and content.get("law", NNMAT.name) == NNMAT.name else LAWS[content["law"]]


def _model(content: dict[str, Any]) -> Model:
    law, restraint = _law(content), Restraint()
    if law is not NNMAT_1:
        corners = content["restraint"]["corners"] and _array(content["restraint"]["corners"], 4, 2).tolist()
        restraint = Restraint(float(content["restraint"]["strength"]), corners)
    hidden = _array(content["network"]["hidden"], -1, -1)
    count = len(hidden) - 1
    output = _array(content["network"]["output"], sum(hidden.shape), -1)
    model = Model(
        ClassNetwork(hidden, output, len(law.columns), angular=not isinstance(law, SparseLaw)),
        {name: _array(values, count).tolist() for name, values in content["subjects"].items()},
        _array(content["mean"], count),
        _array(content["covariance"], count, count),
        _array(content["refinement"], *[output.shape[1]] * 2),
        Scatter(**{key: float(value) for key, value in content["plain"].items()}),
        Scatter(**{key: float(value) for key, value in content["refined"].items()}),
        _provenance(content["provenance"]),
        _array(content["typical_stretch_range"], 2, 2).tolist(),
        law,
        restraint,
    )
    model.material()  # raises if the parts do not fit together
    return model


def _material(content: dict[str, Any]) -> Material:
    law = _law(content)
    weights = _array([content["weights"][name] for name in law.columns], len(law.columns), -1).T
    model = content["model"] and _model(content["model"])
    names = model.network.names if model else list(law.columns)
    uncertainty = content["uncertainty"] and Uncertainty(
        _array(content["uncertainty"]["covariance"], len(names), len(names)),
        _array(content["uncertainty"]["spread"], weights.size, -1),
        float(content["uncertainty"]["scatter_kPa"]),
        float(content["uncertainty"]["scatter_share"]),
    )
    parameters = {name: float(content["parameters"][name]) for name in names}
    r2 = None if content["r2"] is None else float(content["r2"])
    notes = [str(n) for n in content["notes"]]
    departure = _array(content["departure"], *weights.shape)
    if model and not 0 <= parameters.get("angle", 0) <= 90:
        # Before release 0.3.0, such an angle fed the network as it stood. The subject keeps the weights that it had.
        departure = law.to_raw(weights) - model.network.raw(np.array([*parameters.values()]))
    material = Material(
        law, weights, parameters, _provenance(content["provenance"]), model, uncertainty, r2, notes, departure
    )
    if not np.allclose(material.weights_for({}), weights, atol=1e-6):
        raise InputError("its parameters and its weights disagree; change a material with with_parameters()")
    return material


def _load(name: str | Path) -> Model | Material:
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.json"))}
    path = shipped.get(str(name), Path(name))
    if not path.is_file():
        raise InputError(f"{name}: no such file, and not a shipped model ({', '.join([*shipped, *PUBLISHED])})")
    with reading(path, "an nnmat model or material file"):
        content = json.loads(path.read_bytes())
        if not isinstance(content, dict) or content.get("format") not in ("nnmat-model", "nnmat-material"):
            raise InputError("not an nnmat model or material; make one with nnmat train or nnmat fit")
        try:
            if content["version"] > VERSION:
                raise InputError(f"format version {content['version']} is newer than this nnmat reads; upgrade it")
            if content["units"] != UNITS:
                raise InputError("its units were changed; nnmat files are in kPa, mm and degrees")
            return _model(content) if content["format"] == "nnmat-model" else _material(content)
        except KeyError as error:
            raise InputError(f"damaged: {error} is missing or unknown; restore the file or make it again") from error


def _law_name(text: str) -> str:
    return text.strip().lower().replace("fibre", "fiber").replace("hookean", "hooke")


def load_model(model: ModelLike) -> Model | Law | Network:
    """A model file, a shipped model by name, a law or a network by name, or a Python file that defines one `Law`.

    Of all that nnmat loads, only such a Python file is run.
    """
    if isinstance(model, Model | Law | Network):
        return model
    if Path(model).suffix == ".py":
        with reading(Path(model), "a Python file"):
            laws = {one for one in runpy.run_path(str(model)).values() if isinstance(one, Law)} - set(LAWS.values())
        if len(laws) != 1:
            raise InputError(f"{model} defines {len(laws)} laws; it must define one nnmat.Law")
        return laws.pop()
    found = (EXPERT_LAWS | NETWORKS | {NNMAT.name: WIDE}).get(_law_name(str(model))) or _load(model)
    return (found.model or found.law) if isinstance(found, Material) else found


def _inline(law: Law, text: str) -> Material:
    pairs = [[part.strip() for part in item.partition("=")[::2]] for item in text.split(",") if item.strip()]
    if sorted(name.lower() for name, _ in pairs) != sorted(law.columns):
        example = ",".join(f"{name}=...{'kPa' if kind in STRESSES else ''}" for name, kind in law.columns.items())
        raise InputError(f"{law.name} needs each of its parameters once: {law.name}:{example}")
    values = {}
    for name, value in ((name.lower(), value) for name, value in pairs):
        if law.columns[name] == "stress":
            values[name] = units.parse(value, units.STRESS, name, zero=name not in ("c10", "c", "mu"))
        elif law.columns[name] == "signed":
            values[name] = units.signed(value, units.STRESS, name)
        else:
            try:
                values[name] = float(value.removesuffix("deg"))
            except ValueError:
                raise InputError(f'{name}: "{value}" is not a number') from None
    return Material.stated(law, values)


def load_material(material: MaterialLike) -> Material:
    """A material file, a model's typical subject, or text such as "hgo:c10=60kPa,k1=300kPa,k2=10,angle=38"."""
    if isinstance(material, str | Path):
        name, _, text = str(material).partition(":")
        if law := EXPERT_LAWS.get(_law_name(name)):
            return _inline(law, text)
        material = PUBLISHED.get(str(material).lower()) or _load(material)
    return material.material() if isinstance(material, Model) else material
