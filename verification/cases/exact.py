"""Cases with a closed-form or tabulated answer: patches, a manufactured solution, tubes, strips and a plate."""

from collections.abc import Iterator, Sequence

import numpy as np

from nnmat.fem_plugin.model.terms import Load
from nnmat.materials.files import load_material
from nnmat.materials.material import BULK_MODULUS, Material, orthonormal_axes
from nnmat.meshes import cells as topology
from nnmat.units import MMHG
from nnmat.verification.cases.check import Check, Curves, compared, faces_where, grid, solving, tetrahedra, tissue
from nnmat.verification.references import closed_forms

AXES = ("circumferential", "axial", "radial")
PATCHES = {
    "uniaxial": np.diag([1.2, 0.913, 0.913]),
    "biaxial": np.diag([1.15, 1.1, 0.791]),
    "shear": np.array([[1.05, 0.2, 0.1], [0.05, 1.0, -0.15], [0.0, 0.1, 0.946]]),
}
CAROTID = (
    (0.26, "hgo:c10=1.5kPa,k1=2.3632kPa,k2=0.8393,angle=29"),
    (0.13, "hgo:c10=0.15kPa,k1=0.5620kPa,k2=0.7112,angle=62"),
)


def distorted_cube(count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Points, hexahedra with no parallel faces, and which points are on the surface."""
    points, cells = grid(*[np.linspace(0, 1, count + 1)] * 3)
    surface = ((points == 0) | (points == 1)).any(1)
    return points + np.random.default_rng(0).uniform(-0.17, 0.17, points.shape) / count, cells, surface


def patches(
    material: Material, kinds: Sequence[str] = ("hexahedra", "tetrahedra"), *, engine: str = "kernel"
) -> Iterator[Check]:
    """A uniform deformation of the surface must give that deformation, and its stress, in every cell."""
    axes = orthonormal_axes((2, 1, 0.5), (-1, 2, 1))
    for kind in kinds:
        points, cells, surface = distorted_cube(3)
        if kind == "tetrahedra":
            points, cells, faces = topology.quadratic(
                points, tetrahedra(cells), faces_where(tetrahedra(cells), surface)
            )
            surface = np.isin(np.arange(len(points)), faces)
        constrained = surface[:, None, None] * np.eye(3)
        everything = [(np.arange(len(cells)), material)]
        with solving(points, cells, everything, constrained, bulk=BULK_MODULUS, axes=axes, engine=engine) as solver:
            solver.tolerance = 1e-11
            for name, F in PATCHES.items():
                solver.solve(Load(displacement=solver.body.partition.points @ (axes @ F @ axes.T - np.eye(3)).T))
                stress = solver.body.fields(solver.state.forces)[0]
                exact = np.broadcast_to(closed_forms.cauchy(tissue(material), axes @ F, BULK_MODULUS), stress.shape)
                yield compared(f"{name} patch, {material.law.name}, {kind}: stress", "closed form", exact, stress, 1e-8)


def convergence(material: Material, counts: Sequence[int] = (4, 8, 16), *, engine: str = "kernel") -> Iterator[Check]:
    """The error of trilinear cells must fall as h^2, and that of its gradient as h."""
    bulk, errors = 1000.0, []
    for count in counts:
        points, cells = grid(*[np.linspace(0, 1, count + 1)] * 3)
        constrained = ((points == 0) | (points == 1)).any(1)[:, None, None] * np.eye(3)
        points = points + 0.06 * np.sin(np.pi * points) * np.cos(3 * np.roll(points, 1, axis=1))
        N, gradients, volumes = closed_forms.hexahedral_quadrature(points[cells])
        exact, slope = closed_forms.manufactured(N @ points[cells])
        F = np.eye(3) + slope
        P = np.linalg.det(F)[..., None, None] * closed_forms.cauchy(tissue(material), F, bulk) @ np.linalg.inv(F).mT
        force = np.zeros_like(points)
        np.add.at(force, cells, (volumes[..., None, None] * gradients @ P.mT).sum(1))
        with solving(
            points, cells, [(np.arange(len(cells)), material)], constrained, bulk=bulk, engine=engine
        ) as solver:
            ids, solver.tolerance = solver.body.partition.node_ids, 1e-9
            solver.solve(Load(force=force[ids], displacement=closed_forms.manufactured(points)[0][ids]))
            u = solver.body.partition.whole_nodes(solver.state.u)[cells]
        squares = ((N @ u - exact) ** 2).sum(-1), ((u.mT[:, None] @ gradients - slope) ** 2).sum((-2, -1))
        errors.append([np.sqrt((volumes * square).sum()) for square in squares])
    sizes = 1 / np.array(counts)
    for name, order, error in zip(("displacement", "gradient"), (2, 1), np.transpose(errors)):
        found = float(np.log(error[-2] / error[-1]) / np.log(sizes[-2] / sizes[-1]))
        plot = Curves(
            "cell size", f"L2 error of the {name}", sizes, error[-1] * (sizes / sizes[-1]) ** order, error, True
        )
        yield Check(
            f"manufactured solution, {material.law.name}: order of the {name}",
            "theory",
            order,
            found,
            abs(found - order),
            0.15,
            plot,
        )


def tube(
    name: str,
    layers: Sequence[tuple[float, Material]],
    stretches: Sequence[float],
    opening: float = 0.0,
    *,
    engine: str = "kernel",
) -> Iterator[Check]:
    """A sector of the rabbit carotid's tube is closed, stretched, and inflated from 0 to 160 mmHg."""
    closing = 360 / (360 - opening)
    inner = 0.71 * 360 / (360 - opening)
    half = np.radians(4)
    faces = inner + np.cumsum([0, *(thickness for thickness, _ in layers)])
    radii = np.unique(np.linspace(faces[:-1], faces[1:], 41).round(12))
    polar, cells = grid(radii, np.linspace(-half, half, 5) / closing, np.array([0, 0.05]))
    R, turn, z = polar.T
    points = np.column_stack([R * np.cos(turn), R * np.sin(turn), z])
    middle = polar[cells].mean(1)
    axes = orthonormal_axes(np.column_stack([-np.sin(middle[:, 1]), np.cos(middle[:, 1]), 0 * middle[:, 1]]), (0, 0, 1))
    # Each node ends in its plane through the axis, at the angle that closes the ring.
    across = np.column_stack([-np.sin(closing * turn), np.cos(closing * turn), 0 * turn])
    constrained = np.diag([0.0, 0, 1]) + across[:, :, None] * across[:, None, :]
    layer = np.searchsorted(faces[1:-1], middle[:, 0])
    materials = [(np.flatnonzero(layer == i), material) for i, (_, material) in enumerate(layers)]
    tissues = [(thickness, tissue(material)) for thickness, material in layers]
    pressures = np.array([0, 20, 50, 100, 160])
    found, exact, profiles = [], [], []
    with solving(
        points,
        cells,
        materials,
        constrained,
        bulk=5e6,
        axes=axes,
        loaded_faces=faces_where(cells, radii[0] == R),
        engine=engine,
    ) as solver:
        partition, solver.tolerance = solver.body.partition, 1e-5
        for axial, pressure in ((axial, p * MMHG) for axial in stretches for p in pressures):
            shift = points * (0, 0, axial - 1) - across * (points * across).sum(1, keepdims=True)
            solver.solve(Load(pressure, displacement=shift[partition.node_ids]), first_step=0.25)
            x = points + partition.whole_nodes(solver.state.u)
            centres = x[cells].mean(1)
            stress = partition.whole_cells(solver.body.fields(solver.state.forces)[0])
            frame = orthonormal_axes(np.cross((0, 0, 1), centres), (0, 0, 1))
            normal = np.einsum("cia,cij,cja->ca", frame, stress, frame)
            force = normal[:, 1] @ topology.volumes(x, cells) / (0.05 * axial) * np.pi / half
            state = closed_forms.tube(inner, tissues, pressure, axial, opening)
            expected = np.column_stack([np.interp(middle[:, 0], state.undeformed, part) for part in state.stress.T])
            found.append([np.hypot(*x[0, :2]), force])
            exact.append([state.radius, state.force])
            plot = Curves(
                "undeformed radius (mm)", "stress (kPa)", middle[::4, 0], expected[::4], normal[::4], labels=AXES
            )
            profiles.append(
                compared(f"{name}: stress through the wall", "radial quadrature", expected, normal, 0.005, plot)
            )
    for i, quantity in enumerate(("inner radius (mm)", "axial force (mN)")):
        ours, theirs = (np.array(values)[:, i] for values in (found, exact))
        curves = [values.reshape(-1, len(pressures)).T for values in (theirs, ours)]
        plot = Curves(
            "pressure (mmHg)",
            quantity,
            pressures,
            curves[0],
            curves[1],
            labels=[f"axial stretch {x:.3g}" for x in stretches],
        )
        worst = np.abs(ours / theirs - 1).argmax()
        yield compared(f"{name}: {quantity}", "radial quadrature", theirs[worst], ours[worst], 0.005, plot)
    yield max(profiles, key=lambda check: check.error)


def carotid(
    opening: float = 0.0, stretches: Sequence[float] = (1.5, 1.7, 1.9), *, engine: str = "kernel"
) -> Iterator[Check]:
    """The two-layer rabbit carotid of Holzapfel, Gasser and Ogden 2000."""
    name = f"HGO carotid, opening angle {opening:g}" if opening else "HGO carotid"
    return tube(
        name, [(thickness, load_material(text)) for thickness, text in CAROTID], stretches, opening, engine=engine
    )


def strip(kappa: float, expected: float, *, engine: str = "kernel") -> Iterator[Check]:
    """An eighth of the adventitia strip of Gasser, Ogden and Holzapfel 2006, pulled with 2 N.

    As in svFSI's input file, the end is held sideways and loaded by a uniform traction. It warps, so
    the elongation is the mean over its area.
    """
    material = load_material(f"goh:c10=3.82kPa,k1=996.6kPa,k2=524.6,angle=49.98,kappa={kappa}")
    points, cells = grid(5 * (1 - np.linspace(1, 0, 31) ** 2), np.linspace(0, 1.5, 13), np.array([0, 0.25]))
    points, cells, end = topology.quadratic(
        points, tetrahedra(cells), faces_where(tetrahedra(cells), points[:, 0] == 5)
    )
    constrained = ((points == 0) | ((points[:, :1] == 5) & [False, True, True]))[:, :, None] * np.eye(3)
    # A quadratic triangle shares a uniform traction equally among its three midpoints.
    force = topology.sum_at(end[:, 3:], -topology.area_vectors(points, end[:, :3]) / 3, len(points)) * 2e3 / 1.5
    with solving(points, cells, [(np.arange(len(cells)), material)], constrained, bulk=1e6, engine=engine) as solver:
        force, solver.tolerance = force[solver.body.partition.node_ids], 1e-5
        solver.solve(Load(force=force), first_step=0.005)
        elongation = 2 * np.average(solver.state.u[:, 0], weights=force[:, 0])
    yield compared(f"GOH strip, kappa {kappa:g}: elongation (mm)", "svFSI", expected, elongation, 0.02)


def bending(*, engine: str = "kernel") -> Iterator[Check]:
    """A clamped plate, 40 times as long as thick, bends under pressure in plane strain."""
    material = load_material("hgo:c10=60kPa,k1=0,k2=1,angle=0")
    length = 20.0
    thickness = 0.5
    pressure = 1e-5
    # Timoshenko's tip deflection for an incompressible plate: the plane-strain modulus is 4 times the shear modulus.
    expected = pressure * length**4 / (8 * 480 * thickness**3 / 12) + pressure * length**2 / (
        2 * 120 * thickness * 5 / 6
    )
    for kind, along, through in ("hexahedra", 400, 8), ("tetrahedra", 160, 8):
        points, cells = grid(
            np.linspace(0, length, along + 1), np.array([0, 0.1]), np.linspace(0, thickness, through + 1)
        )
        cells = cells if kind == "hexahedra" else tetrahedra(cells)
        loaded_faces = faces_where(cells, points[:, 2] == 0)
        if kind == "tetrahedra":
            points, cells, loaded_faces = topology.quadratic(points, cells, loaded_faces)
        constrained = np.where(points[:, :1, None] == 0, np.eye(3), np.diag([0.0, 1, 0]))
        with solving(
            points,
            cells,
            [(np.arange(len(cells)), material)],
            constrained,
            bulk=100 * BULK_MODULUS,
            loaded_faces=loaded_faces,
            engine=engine,
        ) as solver:
            solver.tolerance = 1e-3
            solver.solve(Load(pressure))
            deflection = solver.state.u[:, 2].max()
        yield compared(
            f"plate at 100 times the bulk modulus, {kind}: deflection (mm)", "beam theory", expected, deflection, 0.02
        )
