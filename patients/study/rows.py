"""What became of each scan of a study, and its row of table.csv."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nnmat.errors import readable
from nnmat.patients.results.fields import WallFields
from nnmat.patients.results.registry import CRITERIA
from nnmat.patients.study.follow_up import GROWTH
from nnmat.patients.study.table import Scan
from nnmat.units import MMHG

HEADLINES = (
    "p99_stress_kPa",
    "peak_stress_kPa",
    "median_stress_kPa",
    "max_diameter_mm",
    "max_outer_diameter_mm",
    "sac_volume_ml",
    "thrombus_volume_ml",
    "max_displacement_mm",
    "distensibility_per_mmHg",
    "share_beyond_data",
    "equilibrium_error",
    "synthetic_material",
)


OF_THE_ANEURYSM = (
    "site",
    "p99_stress_kPa",
    "peak_stress_kPa",
    "max_diameter_mm",
    "caliper_diameter_mm",
    "neck_diameter_mm",
    "length_mm",
    "volume_ml",
)


class Outcome(NamedTuple):
    """A scan's summary, or None if it failed. It was `kept` if an earlier run solved it."""

    scan: Scan
    folder: Path
    summary: dict[str, Any] | None
    message: str
    kept: bool

    @property
    def fields(self) -> WallFields:
        """Those of its folder."""
        return WallFields.load(self.folder / "surface.npz")


def _results(summary: dict[str, Any]) -> dict[str, Any]:
    """The first aneurysm's figures, the inputs as they were used, and the whole vessel's figures."""
    sac: dict[str, Any] = next(iter(summary["aneurysms"]), {})
    row = {
        "aneurysms": len(summary["aneurysms"]),
        **{f"aneurysm_{name}": sac.get(name) for name in OF_THE_ANEURYSM},
        "aneurysm_p99_rupture_index": (sac.get("rupture_index") or {}).get("p99"),
        "used_pressure_mmHg": summary["pressure_kPa"] / MMHG,
        "used_imaged_at_mmHg": summary["imaged_at_kPa"] / MMHG,
        "used_thickness_mm": summary["mesh"]["median_thickness_mm"],
        "used_material": "; ".join(f"{name}: {one['source']}" for name, one in summary["materials"].items()),
        "used_ends": summary["ends"],
        **{name: summary[name] for name in HEADLINES},
        "p99_strain": summary["strain"]["p99"],
        **{f"peak_{name}": value for name, value in summary["peak_coordinates"].items()},
    }
    row |= {
        f"{level}_{name}": summary[name][level] for name in CRITERIA if summary.get(name) for level in ("p99", "peak")
    }
    for name, found in (summary["uncertainty"] or {"intervals": {}})["intervals"].items():
        row |= {f"{name}_{side}": found[side] for side in ("low", "high")}
    for name, found in (summary["sweep"] or {"failure_pressure_mmHg": {}})["failure_pressure_mmHg"].items():
        row[f"failure_pressure_{name}_mmHg"] = found["p99"]
    for name, found in summary["segments"].items():
        if not name.startswith("branch to end"):  # the ends' numbers mean something else in each patient
            row |= {f"{name}: {level}_stress_kPa": found["principal_kPa"][level] for level in ("median", "p99")}
    return row


def table_rows(outcomes: Sequence[Outcome], rates: dict[int, dict[str, Any]], kept: str) -> list[dict[str, Any]]:
    """The cells that the user gave, then the results, and the patient's rates of growth."""
    found = []
    for i, (scan, folder, summary, _, was_kept) in enumerate(outcomes):
        status = "failed" if summary is None else kept if was_kept else "solved"
        row: dict[str, Any] = {"folder": readable(folder.name), "status": status, "defaults": "; ".join(scan.defaults)}
        row |= _results(summary) if summary else {}
        if not (row.get("thrombus_volume_ml") or scan.options.get("outer") or scan.options.get("thrombus")):
            row["thrombus_volume_ml"] = None  # a lumen alone does not say that there is none
        found.append(row | {name: value for name, value in rates.get(i, {}).items() if name in GROWTH})
    ours = dict.fromkeys([*(name for row in found for name in row), *HEADLINES, "message"])
    theirs = dict.fromkeys(name for one in outcomes for name in one.scan.cells)
    return [
        {f"{name} (given)" if name in ours else name: one.scan.cells.get(name, "") for name in theirs}
        | ours
        | row
        | {"message": one.message}
        for one, row in zip(outcomes, found)
    ]
