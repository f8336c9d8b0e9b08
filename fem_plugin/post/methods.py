"""A paragraph for a paper's methods, from the settings of one analysis."""

from importlib.metadata import version
from typing import Any

import numpy as np

from nnmat.errors import place
from nnmat.fem_plugin.post.recovery import Recovery
from nnmat.units import MMHG


def methods(recovery: Recovery, summary: dict[str, Any]) -> str:
    """The paragraph."""
    loading, mesh, moved = recovery.case.loading, summary["mesh"], summary["end_motion"]
    tissues = "; ".join(
        f"{part.name}: {part.law_name}, {part.material.provenance.source}"
        + ", a synthetic material" * part.material.provenance.synthetic
        for part in recovery.case.parts
    )
    sentences = [
        f"Wall stress was computed by the finite-element method with nnmat {version('nnmat')}, on {mesh['cells']:,} "
        f"{mesh['cell_type']} with a median wall thickness of {mesh['median_thickness_mm']:.3g} mm.",
        f"Tissue was hyperelastic and nearly incompressible, with a bulk modulus of {loading.bulk_modulus / 1e3:.4g} "
        f"MPa ({tissues}).",
        f"The imaged shape was prestressed to {loading.imaged_at / MMHG:.4g} mmHg"
        if loading.imaged_at
        else "The geometry was taken as free of pressure",
        f"at an axial prestretch of {loading.prestretch:g}" * (loading.prestretch != 1),
        f"and then loaded to {loading.pressure / MMHG:.4g} mmHg"
        + ", on the imaged shape, as a bare wall would have buckled" * recovery.solution.shape_kept
        + ", through porous thrombus" * loading.porous
        + ".",
        f"Its {mesh['ends']} ends were {loading.ends}"
        + (f", and end {moved['end']} moved by {place(np.round(moved['displacement_mm'], 2) + 0)} mm" if moved else "")
        + f", with tissue support of {loading.support:.3g} kPa/mm" * bool(loading.support)
        + ".",
        "Further loads or conditions were added by the user." * loading.is_custom,
        "Stress is the largest principal value of the Cauchy stress averaged through the wall. Percentiles are "
        "by area, "
        f"over the {summary['share_counted']:.0%} of the wall that lies away from the ends.",
        f"Strength was {' and '.join(f'{x:.4g}' for x in recovery.strength)} kPa."
        if recovery.strength
        else "Strength followed the regression of Vande Geest and others (2006)." * bool(recovery.patient),
        f"Intervals come from {summary['uncertainty']['samples']} samples." if summary["uncertainty"] else "",
    ]
    return " ".join(filter(None, sentences))
