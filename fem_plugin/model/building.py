"""From a case to this rank's body, in either engine."""

from functools import cached_property

import numpy as np
import ufl
from dolfinx import fem
from mpi4py import MPI
from ufl.core.expr import Expr

from nnmat.fem_plugin.forms.elements import pressure_force
from nnmat.fem_plugin.forms.energy import isochoric
from nnmat.fem_plugin.model.body import Body
from nnmat.fem_plugin.model.case import Case, Part, UflEnergy
from nnmat.fem_plugin.model.loads import Force, LoadOptions, Terms
from nnmat.fem_plugin.model.partition import Partition
from nnmat.fem_plugin.model.regions import KernelRegion, Region, UflRegion
from nnmat.fem_plugin.model.terms import Pressure, Springs, Term, UflTerm
from nnmat.mechanics.response import batched
from nnmat.meshes import cells as topology
from nnmat.meshes.io.domain import Domain, cell_function, displacement_space, dolfinx_mesh, domain_of
from nnmat.meshes.wall.wall import Wall
from nnmat.options import declared

DRAINED_POISSON = 0.3  # of porous thrombus without its fluid. It is our own choice: no measurement was found.


def _constrained(points: np.ndarray, rims: list[np.ndarray], ends: str) -> np.ndarray:
    """A sliding end stays in its plane and does not twist, but is free to widen."""
    constrained = np.zeros((len(points), 3, 3))
    for rim in rims if ends != "free" else []:
        constrained[rim] = np.eye(3)
        if ends == "sliding":
            arms = points[rim] - points[rim].mean(0)
            normal = np.linalg.eigh(arms.T @ arms)[1][:, 0]
            radial = topology.unit(arms - np.outer(arms @ normal, normal))
            constrained[rim] -= radial[:, :, None] * radial[:, None, :]
    return constrained


def nodes_of(
    wall: Wall, *, porous: bool = False
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, list[np.ndarray]]:
    """Points, cells, loaded and outer faces, and ends. Tetrahedra get a node on each edge, so as not to lock."""
    loaded = wall.loaded(porous=porous)[0]
    if wall.cells.shape[1] == 8:
        return wall.points, wall.cells, loaded, wall.outer, wall.ends
    faces = topology.boundary_faces(wall.cells)[0]
    points, cells, lumen, outer, faces = topology.quadratic(wall.points, wall.cells, loaded, wall.outer, faces)
    return (points, cells, lumen, outer, [np.unique(faces[np.isin(faces[:, :3], end).all(1)]) for end in wall.ends])


def _bulk_moduli(case: Case) -> np.ndarray:
    """Each cell's. Porous thrombus has a low one, as fluid can leave it."""
    drained, soft = np.zeros(len(case.wall.cells)), ~case.wall.in_wall
    for part in (part for part in case.parts if case.loading.porous_thrombus and soft[part.cells].all()):
        at_rest = np.tile(np.eye(3), (len(part.weights), 1, 1))
        shear = batched(part.known.law, part.weights, at_rest, 0.0, order=2)[2][:, 3, 3]
        drained[part.cells] += shear * 2 * (1 + DRAINED_POISSON) / (3 - 6 * DRAINED_POISSON)
    return np.where(drained > 0, drained, case.loading.bulk_modulus)


class Site:
    """A wall on this rank: what its regions and its terms are made of."""

    def __init__(self, case: Case, comm: MPI.Comm) -> None:
        self.wall, porous = case.wall, case.loading.porous_thrombus
        self.points, cells, lumen, self.outer, self.rims = nodes_of(case.wall, porous=porous)
        self.mesh = dolfinx_mesh(comm, case.wall.points, case.wall.cells)
        self.partition = Partition(displacement_space(self.mesh), self.points, cells)
        self.blood = Pressure(self.partition, self.partition.faces(lumen, case.wall.loaded(porous=porous)[1]))

    @cached_property
    def domain(self) -> Domain:
        """With tags and axes, for what is written in UFL."""
        return domain_of(self.wall, None, self.mesh)

    def springs(self, stiffness: float) -> Term:
        """Springs of so many kPa/mm on the outer surface."""
        areas = topology.length(pressure_force(self.points[self.outer]))
        return Springs.on(self.partition, self.outer, stiffness * areas)

    def ufl(self, terms: Terms) -> Term:
        """Terms of the residual."""
        return UflTerm(terms, self.domain)


def region_of(part: Part, partition: Partition, axes: np.ndarray, domain: Domain | None) -> Region:
    """A part's cells on this rank, which has these axes. With a domain, dolfinx integrates them."""
    cells, rows = partition.within(part.cells, part.weights)
    if domain is None:
        return KernelRegion.of(cells, part.known.law, rows)
    if len(part.weights) == 1:
        weights = fem.Constant(domain.mesh, np.array(rows[0], order="C"))
    else:
        (values := np.zeros((len(axes), *rows.shape[1:])))[cells] = rows
        weights = cell_function(domain.mesh, values, "weights")

    def energy(F: Expr) -> Expr:
        if isinstance(part.material, UflEnergy):
            return weights[0, 0] * part.material.function(F, domain.circumferential, domain.axial)
        return isochoric(part.material, F.T * F, ufl.det(F), (domain.circumferential, domain.axial), weights)

    return UflRegion(cells, energy, domain, axes)


def _held(case: Case, site: Site) -> tuple[np.ndarray, np.ndarray]:
    """The held directions of the local nodes, and where they go. A user's conditions stand in for an end's own."""
    ids, moved = site.partition.node_ids, np.zeros_like(site.points)
    if case.end_motion:
        moved[site.rims[case.end_motion[0] - 1]] = case.end_motion[1]
    constrained, own = _constrained(site.points, site.rims, case.loading.ends)[ids], np.full((len(ids), 3), np.nan)
    for condition in case.loading.bcs(site.domain) if case.loading.bcs else ():
        condition.set(own.ravel())
    given = np.isfinite(own)
    constrained[given.any(1)] = given[given.any(1), None] * np.eye(3)
    return constrained, np.where(given, own, moved[ids])


def body_of(case: Case, comm: MPI.Comm) -> Body:
    """This rank's share of a case, taken as free of stress."""
    site, loading = Site(case, comm), case.loading
    partition, domain = site.partition, site.domain if loading.engine == "ufl" else None
    axes, terms = case.wall.axes[partition.cell_ids], list[Term]([site.blood])
    for name, option in declared(LoadOptions).items():
        if isinstance(option, Force) and option.term and (value := getattr(loading, name)):
            terms.append(option.term(value, site))
    regions = [region_of(part, partition, axes, domain) for part in case.parts]
    return Body(partition, regions, axes, _bulk_moduli(case)[partition.cell_ids], terms, *_held(case, site))
