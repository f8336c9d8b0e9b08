"""Carrying uncertainty in material, thickness and pressure to intervals, with a handful of solves.

Stress is nearly pressure over thickness, and strain then follows from inverting the law. That cheap
model is evaluated for every sample. Up to eight solves measure its error along the inputs that matter.
"""

import copy
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from nnmat.errors import InputError
from nnmat.fem_plugin.model.case import Case, Part
from nnmat.fem_plugin.prestress.inflation import inflate
from nnmat.materials.material import orthonormal_axes
from nnmat.mechanics.sheet import stretches_at
from nnmat.patients.results.recovery import Recovery
from nnmat.patients.results.rupture import STRENGTH_SPREAD

PROBE = 1.7  # standard deviations from the nominal case to a correcting solve: just past the ends of the interval
METHOD_ERROR = 0.03  # relative, from the mesh and the prestress, on a smooth aneurysm; next to branches it is larger


def draw(samples: int, count: int) -> np.ndarray:
    """A Latin hypercube of normals (samples, count), so that few samples already give steady quantiles."""
    levels = ndtri((np.arange(samples) + 0.5) / samples)
    shuffled = np.random.default_rng(0).permuted(np.tile(levels, (count, 1)), axis=1).T
    # Columns that correlate by chance would widen or narrow an interval. Take the ranks of the nearest that do not.
    left, _, right = np.linalg.svd(shuffled, full_matrices=False)
    return levels[(left @ right).argsort(0).argsort(0)]


def outputs(recovery: Recovery) -> dict[str, float]:
    """The figures that get intervals."""
    fields = {"p99_stress_kPa": recovery.stress["principal"], "p99_strain": recovery.strain["strain"]}
    fields |= {f"p99_{name}": values for name, values in recovery.criteria.items()}
    figures = {name: recovery.statistics(values)["p99"] for name, values in fields.items()}
    for one in recovery.aneurysms[:1]:
        own = {name: v for name, v in fields.items() if name != "p99_strain" and np.isfinite(v[one.faces]).any()}
        figures = {f"aneurysm_{name}": recovery.statistics(v, one.faces)["p99"] for name, v in own.items()} | figures
    return figures | {"diameter_change_mm": float(np.mean(recovery.loaded_diameter - recovery.centreline.diameter))}


def solved(recovery: Recovery, case: Case, comm: Any) -> dict[str, float]:
    """The outputs of another case on the same lumen, over the same faces."""
    solution = inflate(case, comm)
    return outputs(replace(recovery, case=replace(case, wall=recovery.case.wall), solution=solution))


@dataclass(frozen=True, eq=False)
class Inputs:
    """The uncertain inputs, as standard normals: those of each material, then thickness, then pressure.

    Thickness and pressure are log-normal factors on the whole wall, with these relative deviations.
    """

    case: Case
    thickness: float
    pressure: float

    @cached_property
    def spreads(self) -> list[np.ndarray]:
        """For each part, the slope of its raw weights in the normals (normals, weights). Parts may share a material."""
        materials = list(dict.fromkeys(part.known for part in self.case.parts))
        own = {m: m.uncertainty.spread.T if m.uncertainty else np.zeros((0, m.weights.size)) for m in materials}
        return [
            np.vstack([own[m] if m is p.material else np.zeros((len(own[m]), p.known.weights.size)) for m in materials])
            for p in self.case.parts
        ]

    @property
    def count(self) -> int:
        """The number of normals."""
        return len(self.spreads[0]) + 2

    @cached_property
    def groups(self) -> np.ndarray:
        """The name of the input that each normal belongs to."""
        names = np.full(self.count - 2, "material", dtype=object)
        for part, spread in zip(self.case.parts, self.spreads):
            names[spread.any(1) & (part.name == "thrombus")] = "thrombus"
        return np.append(names, ["thickness", "pressure"])

    @property
    def names(self) -> list[str]:
        """The inputs."""
        return list(dict.fromkeys(["material", *self.groups]))

    def weights(self, part: Part, normals: np.ndarray, rows: Any = slice(None)) -> np.ndarray:
        """Some rows of a part's weights for each sample (samples, rows, units, columns)."""
        law = part.known.law
        shift = normals[:, :-2] @ self.spreads[self.case.parts.index(part)]
        return law.from_raw(law.to_raw(part.weights[rows]) + shift.reshape(len(normals), 1, *part.weights.shape[1:]))

    def case_at(self, normals: np.ndarray) -> Case:
        """The case of one sample."""
        case = self.case
        parts = [replace(part, weights=self.weights(part, normals[None])[0]) for part in case.parts]
        wall = case.wall.thickened(np.exp(self.thickness * normals[-2]))
        loading = copy.replace(case.loading, pressure=case.loading.pressure * np.exp(self.pressure * normals[-1]))
        return replace(case, wall=wall, parts=parts, loading=loading)


def _membrane(recovery: Recovery, inputs: Inputs, normals: np.ndarray) -> dict[str, np.ndarray]:
    """The cheap model of each output, up to a factor, from the cells near the 99th percentile of strain."""
    case, solution = recovery.case, recovery.solution
    ranked = np.flatnonzero(recovery.counted)[np.argsort(-recovery.strain["strain"][recovery.counted])]
    faces = ranked[np.linspace(0, 0.02 * len(ranked), 8).astype(int)]
    thinner = np.exp(-inputs.thickness * normals[:, -2])
    load = thinner * np.exp(inputs.pressure * normals[:, -1])
    strains, widenings = [], []
    for part in case.parts:
        rows = np.flatnonzero(np.isin(part.cells, case.wall.columns[faces].indices))[:16]
        if not len(rows):
            continue
        F = solution.F[part.cells[rows]]
        axes = orthonormal_axes(F[..., 0], F[..., 1])
        normal = np.einsum("cia,cij,cja->ca", axes, solution.cauchy[part.cells[rows]], axes)
        # In plane stress, with the radial stress taken out. A compressed side is slack.
        tension = np.maximum(normal[:, :2] - normal[:, 2:], 0)
        weights = inputs.weights(part, normals, rows if len(part.weights) > 1 else np.zeros_like(rows))
        now, imaged = (
            stretches_at(
                part.known.law,
                weights.reshape(-1, *weights.shape[2:]),
                (factor[:, None, None] * tension).reshape(-1, 2),
            ).reshape(len(normals), len(rows), 2)
            for factor in (load, thinner * case.loading.imaged_at / case.loading.pressure)
        )
        strains.append((now.max(-1) ** 2 - 1) / 2)
        widenings.append(np.log(now[..., 0] / imaged[..., 0]))
    strain, widening = np.hstack(strains).mean(1), np.hstack(widenings).mean(1)
    stress = load * np.exp(2 * widening)  # a wall that widens also thins
    return defaultdict(lambda: stress, p99_strain=strain, diameter_change_mm=widening)


def _directions(inputs: Inputs, normals: np.ndarray, cheap: dict[str, np.ndarray]) -> np.ndarray:
    """Up to three orthonormal directions in the materials' normals: first those that move the cheap model."""
    slopes = np.linalg.lstsq(
        normals, np.column_stack([v / v.mean() - 1 for v in (cheap["p99_strain"], cheap["diameter_change_mm"])])
    )[0]
    # The cheap model knows nothing of thrombus, so its stiffness always gets a direction of its own.
    thrombus = 10.0 * (inputs.groups[:-2, None] == "thrombus")
    candidates = np.hstack([slopes[:-2] * (thrombus == 0), thrombus, *(0.01 * spread for spread in inputs.spreads)])
    directions = np.linalg.svd(candidates, full_matrices=False)[0].T[:3] if len(candidates) else np.zeros((0, 0))
    return np.pad(directions, ((0, 0), (0, 2)))


def sampled(recovery: Recovery, inputs: Inputs, normals: np.ndarray, comm: Any) -> dict[str, np.ndarray]:
    """Each output (1 + inputs, samples): with every input varying, and then with each alone."""
    count = inputs.count
    points = np.vstack([normals, *(normals * (inputs.groups == name) for name in inputs.names)])
    design = draw(4 * count + 20, count)
    directions = _directions(inputs, design, _membrane(recovery, inputs, design))
    # The wall is only ever thinned, as a thicker one might not fit a tight corner.
    thinner, higher = -np.eye(count)[-2], np.eye(count)[-1]
    others = np.array([thinner, higher])[[inputs.thickness > 0, inputs.pressure > 0]]
    probes = PROBE * np.vstack([np.zeros(count), directions, -directions, others])
    known = [outputs(recovery), *(solved(recovery, inputs.case_at(probe), comm) for probe in probes[1:])]

    def terms(x: np.ndarray) -> np.ndarray:
        along = x @ directions.T
        return np.column_stack([np.ones(len(x)), along, np.sqrt(1 + along**2), x @ others.T])

    cheap = _membrane(recovery, inputs, np.vstack([probes, points]))
    results = {}
    for name in known[0]:
        exact = np.array([figures[name] for figures in known])
        rough = cheap[name]
        if np.all(exact * rough[: len(probes)] > 0):
            factor = np.exp(terms(points) @ np.linalg.solve(terms(probes), np.log(exact / rough[: len(probes)])))
            results[name] = factor * rough[len(probes) :]
        else:  # a figure that passes through zero, as the change in diameter does at the imaged pressure
            results[name] = terms(points) @ np.linalg.solve(terms(probes), exact)
    return {name: values.reshape(-1, len(normals)) for name, values in results.items()}


def intervals(recovery: Recovery, comm: Any) -> dict[str, Any]:
    """The 90% interval of each output, and each input's share of its variance."""
    case = recovery.case
    samples, thickness_sd, pressure_sd = case.loading.samples, case.loading.thickness_sd, case.loading.pressure_sd
    inputs = Inputs(case, thickness_sd / float(np.median(case.wall.thickness)), pressure_sd / case.loading.pressure)
    if max(inputs.thickness, inputs.pressure) > 0.5:
        raise InputError("a standard deviation above half of the thickness or the pressure is too wide to sample")
    if not (len(inputs.spreads[0]) or thickness_sd or pressure_sd):
        raise InputError("nothing is uncertain: the material has stated values; pass --thickness-sd or --pressure-sd")
    found = {}
    factors = {"method": METHOD_ERROR} | (
        {"strength": STRENGTH_SPREAD} if recovery.patient and not recovery.strength else {}
    )
    normals = draw(samples, inputs.count + len(factors))
    for name, (joint, *alone) in sampled(recovery, inputs, normals[:, : inputs.count], comm).items():
        spreads = [spread * (key == "method" or name.endswith("rupture_index")) for key, spread in factors.items()]
        errors, names = np.exp(normals[:, inputs.count :] * spreads).T, [*inputs.names, *factors]
        joint, variances = joint * errors.prod(0), np.var([*alone, *(np.median(joint) * errors)], axis=1)
        found[name] = {
            **dict(zip(("low", "median", "high"), np.quantile(joint, [0.05, 0.5, 0.95], method="hazen").tolist())),
            "shares": dict(zip(names, (variances / max(variances.sum(), 1e-300)).tolist())),
            "dominant": names[variances.argmax()],
        }
    return {"samples": samples, "thickness_sd_mm": thickness_sd, "pressure_sd_kPa": pressure_sd, "intervals": found}
