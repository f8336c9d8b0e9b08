"""What an analysis rests on: a table of assumptions, and a paragraph for a paper's methods."""

from importlib.metadata import version

import numpy as np

from nnmat.errors import place, sentences
from nnmat.fem_plugin.model.building import DRAINED_POISSON
from nnmat.options import declared
from nnmat.patients.options import StressOptions
from nnmat.patients.results.rupture import FLOOR
from nnmat.patients.results.summary import Summary
from nnmat.units import MMHG


def _patient(s: Summary) -> str:
    assert s.strength_inputs
    sex, history, normal = s.strength_inputs.values()
    history = "unknown" if history is None else "yes" if history else "no"
    return (
        f"sex {sex or 'unknown'}, family history {history}, normal diameter {normal:.3g} mm, at least {FLOOR:.0f} kPa"
    )


def assumptions(s: Summary) -> dict[str, str]:
    """The geometry, the materials, each option that has a title or was given, and what the model lacks."""
    wall = s.wall
    low, middle, high = np.quantile(wall.thickness, [0.01, 0.5, 0.99])
    rows = {
        "Geometry": sentences(f"{wall.source}.", *wall.notes),
        "Coordinates": f"{wall.frame}, in mm" if wall.frame else "the file's own, in mm; it states no orientation",
        "Thickness in the image": f"median {middle:.3g} mm; 98% from {low:.3g} to {high:.3g} mm",
    }
    for part in s.recovery.case.parts:
        values = ", ".join(f"{name} = {value:.4g}" for name, value in part.material.parameters.items())
        rows[f"Material of the {part.name}"] = (
            f"{part.law_name}, {part.material.provenance.source}: {values} (kPa, degrees)"
        )
    rows |= {"Strength": _patient(s)} if s.strength_inputs else {}
    others = []
    for name, option in declared(StressOptions).items():
        if option.title:
            rows[option.title] = option.shown(getattr(s.settings, name))
        elif name in s.settings.given:
            others.append(f"{option.flag(name)} {option.shown(getattr(s.settings, name))}")
    modelled = {"thrombus": wall.thrombus, "calcification": "calcification" in s.materials, "root motion": s.end_motion}
    modelled |= {"residual stress": s.settings.opening_angle}
    lacking = [name for name, present in modelled.items() if not present]
    return rows | {
        "Further options": "; ".join(others) or "none",
        "Not modelled": ", ".join([*lacking, "blood flow", "contact"]),
    }


def methods(s: Summary) -> str:
    """The paragraph."""
    settings, mesh, moved = s.settings, s.mesh, s.end_motion
    tissues = "; ".join(
        f"{part.name}: {part.law_name}, {part.material.provenance.source}"
        + (", a synthetic material" if part.material.provenance.synthetic else "")
        for part in s.recovery.case.parts
    )
    return sentences(
        f"Wall stress was computed by the finite-element method with nnmat {version('nnmat')}, on {mesh['cells']:,} "
        f"{mesh['cell_type']} with a median wall thickness of {mesh['median_thickness_mm']:.3g} mm.",
        f"Tissue was hyperelastic ({tissues}), with a bulk modulus of {settings.bulk_modulus / 1e3:.4g} MPa"
        + (" in the wall." if settings.porous_thrombus else "."),
        settings.porous_thrombus
        and f"The thrombus was porous, with a Poisson's ratio of {DRAINED_POISSON}, so the pressure acted on the wall.",
        settings.protocol and f"The defaults were those of the protocol {settings.protocol}.",
        f"The imaged shape was prestressed to {settings.imaged_at / MMHG:.4g} mmHg,"
        if settings.imaged_at
        else "The geometry was taken as free of pressure,",
        f"and then loaded to {settings.pressure / MMHG:.4g} mmHg.",
        settings.prestretch != 1
        and f"The wall was given an axial prestretch of {settings.prestretch:g}, of which a median of "
        f"{s.imaged_axial_stretch:.3g} remained in equilibrium.",
        settings.opening_angle and f"Residual stress followed an opening angle of {settings.opening_angle:g} degrees.",
        s.solution.held
        and "As a bare wall would have neared buckling, springs held its shape, and the stress was then found on that "
        "shape without them.",
        f"Its {mesh['ends']} ends were {settings.ends}.",
        moved and f"End {moved['end']} moved by {place(np.round(moved['displacement_mm'], 2) + 0)} mm.",
        s.recovery.case.is_tethered and "Springs tethered the vessel from the arch on against that motion.",
        settings.support and f"Tissue support of {settings.support:.3g} kPa/mm was anchored at the image.",
        s.recovery.case.is_custom and "Further loads or conditions were added by the user.",
        "Stress is the largest principal value of the Cauchy stress averaged through the wall. Percentiles are by "
        f"area, over the {s.share_counted:.0%} of the wall that lies away from the ends.",
        f"The peak is the highest mean over a patch {2 * s.recovery.patch_radius:.2g} mm wide.",
        s.aneurysms
        and (
            "The aneurysm was marked by the user."
            if settings.aneurysm
            else "An aneurysm reaches as far as its diameter exceeds its neck's by 5% of its greatest excess."
        ),
        settings.strength and f"Strength was {' and '.join(f'{x:.4g}' for x in settings.strength)} kPa.",
        s.strength_inputs and f"Strength followed the regression of Vande Geest and others (2006): {_patient(s)}.",
        s.uncertainty and f"Intervals come from {s.uncertainty['samples']} samples.",
    )
