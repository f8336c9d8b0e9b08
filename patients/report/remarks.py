"""What a reader of a result must be told."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nnmat.errors import place, sentences
from nnmat.patients.results.aneurysms import AneurysmFigures
from nnmat.patients.results.summary import Summary

# Of the prestretch's strain. A bend that nothing tethers straightens a little, and sheds its axial tension.
PRESTRETCH_LOST = 0.25
NONE_FOUND = "No aneurysm was found. If there is one, mark it with --aneurysm."


def _support_warning(s: Summary, found: dict[str, Any]) -> str:
    kinds = {"dent": "a dent", "compression": "wall in compression"}
    places = sorted(found["places"], key=lambda item: item["kind"] != "dent")
    named = [f"{kinds[item['kind']]} at {place(np.round(item['location_mm']) + 0)} mm" for item in places[:3]]
    where = "; ".join(named) + (f"; and {len(places) - 3} more" if len(places) > 3 else "")
    words = sentences(
        where and f"The wall is in compression ({where}).",
        found["held"] and "Bare, the wall would come near to buckling, so springs held its shape.",
        "Something outside the model, such as the spine, probably holds it. In the stress that is reported, "
        + ("the wall and the thrombus carry the pressure." if s.wall.thrombus else "the wall carries the pressure."),
    )
    if places and found["stress_kPa_without"]:
        words += (
            f" The 99th-percentile stress is {found['stress_kPa_with']['p99']:.4g} kPa with the {found['share']:.0%} "
            f"of the wall that is marked, and {found['stress_kPa_without']['p99']:.4g} kPa without it."
        )
    return words


def warnings(s: Summary) -> Iterator[str]:
    """The most pressing first."""
    if s.outside_support:
        yield _support_warning(s, s.outside_support)
    yield from dict.fromkeys(remark for part in s.recovery.case.parts for remark in part.material.remarks)
    yield from s.settings.remarks
    if (s.share_beyond_data or 0) > 0.05:
        yield f"{s.share_beyond_data:.0%} of the wall is strained beyond the material's data."
    if s.equilibrium_error is None:
        reason = "under conditions of your own" if s.settings.bcs else "on so few cells; use smaller ones"
        yield f"Equilibrium could not be checked {reason}."
    elif s.equilibrium_error > 0.02:
        yield f"The stresses miss equilibrium by {s.equilibrium_error:.1%}; use smaller cells."
    if (patient := s.recovery.patient) and not s.settings.strength and None in (patient.male, patient.family_history):
        yield "The strength lacks --sex or --family-history, and takes the middle of each that is missing."
    asked, found = s.settings.prestretch, s.imaged_axial_stretch
    if asked != 1 and abs(found - asked) > PRESTRETCH_LOST * abs(asked - 1):
        yield (
            f"The median axial stretch in the image is {found:.3g}, not {asked:.3g}. With nothing to tether it, only "
            "a straight vessel keeps a prestretch. In a bend or a sac, equilibrium sets the axial stress."
        )
    if s.sweep and s.sweep["no_equilibrium_mmHg"]:
        yield f"The sweep found no equilibrium at {s.sweep['no_equilibrium_mmHg'][0]:.4g} mmHg."
    if not s.wall.interior.any():
        yield "The vessel is so short that its held ends affect all of it."


def reached(pressure: float | None, sweep: dict[str, Any]) -> str:
    """A failure pressure in words."""
    return f"{pressure:.0f} mmHg" if pressure is not None else f"above {max(sweep['pressure_mmHg']):.0f} mmHg"


def named(one: AneurysmFigures) -> str:
    """An aneurysm by its site and its place."""
    way = f" on the way to end {one['branch']}" if one["branch"] else ""
    return f"{one['site'].capitalize()} aneurysm, {one['from_mm']:.0f} to {one['to_mm']:.0f} mm from the inlet{way}"


def headlines(s: Summary) -> Iterator[str]:
    """For the terminal."""
    for one in s.aneurysms:
        yield (
            f"{named(one)}: {one['max_diameter_mm']:.1f} mm wide ({one['caliper_diameter_mm']:.1f} by caliper) on a "
            f"neck of {one['neck_diameter_mm']:.1f} mm"
        )
        index = f"; rupture index {one['rupture_index']['p99']:.2f}" if one["rupture_index"] else ""
        stress = "{p99_stress_kPa:.4g} kPa at the 99th percentile, {peak_stress_kPa:.4g} kPa at the peak".format(**one)
        yield f"  stress {stress}{index}"
    if not s.aneurysms:
        yield NONE_FOUND
    error = "not checked" if s.equilibrium_error is None else f"{s.equilibrium_error:.2%}"
    yield (
        f"All of {s.wall.source}: stress {s.p99_stress_kPa:.4g} kPa at the 99th percentile, {s.peak_stress_kPa:.4g} "
        f"kPa at the peak, {s.median_stress_kPa:.4g} kPa median; equilibrium error {error}"
    )
    if s.wall.thrombus:
        yield f"Outer diameter {s.max_outer_diameter_mm:.3g} mm, with {s.thrombus_volume_ml:.3g} ml of thrombus"
    if s.recovery.patient and s.rupture_index and not s.aneurysms:
        yield "Rupture index {p99:.2f} at the 99th percentile, and {peak:.2f} at the peak".format(**s.rupture_index)
    for name in s.recovery.segments:
        found = s.segments[name]["principal_kPa"]
        yield f"{name}: {found['p99']:.4g} kPa at the 99th percentile, {found['median']:.4g} kPa median"
    if s.sweep:
        for name, found in s.sweep["failure_pressure_mmHg"].items():
            yield f"{name} reaches 1 at the 99th percentile: {reached(found['p99'], s.sweep)}"
    for name, item in s.uncertainty["intervals"].items() if s.uncertainty else ():
        yield f"{name}: 90% within {item['low']:.4g} to {item['high']:.4g}; dominant input: {item['dominant']}"
