"""The linear system of a Newton step: a sparse matrix with constraints, and a factorisation that is reused."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from petsc4py import PETSc

from nnmat.errors import SetupError
from nnmat.fem_plugin.model.partition import Partition

FRESH_ITERATIONS = 40
STALE = 0.55  # of a new factor's cost: after a solve that took so much, the next would take more than all of it
WORKSPACE = 40  # percent beyond MUMPS's estimate; it grows if that is too little
# MUMPS's errors, by its manual, and PETSc's for a failed allocation.
SINGULAR, SHORT_OF_WORKSPACE, OUT_OF_MEMORY = (-6, -10, -40), (-8, -9, -14, -15, -17, -20), (-5, -7, -13, -19)
PETSC_MEMORY = 55
DIRECTIONS = 7  # in which the softest one is sought: a mode that is about to buckle stands far out from the rest
LARGE = 70_000  # unknowns, from which a better ordering and a compressed factor pay
has_package = PETSc.Sys.hasExternalPackage
_serial = itertools.count()


def _row_lengths(partition: Partition, numbers: np.ndarray, symmetric: bool) -> np.ndarray:
    """An upper bound on the blocks in each owned row."""
    cells, count = partition.cells.astype(np.int64), len(numbers)
    a, b = np.triu_indices(cells.shape[1], 1)
    swap = numbers[cells[:, a]] > numbers[cells[:, b]]
    edges = np.sort(np.where(swap, cells[:, b] * count + cells[:, a], cells[:, a] * count + cells[:, b]), axis=None)
    low, high = np.divmod(edges[np.diff(edges, prepend=-1) > 0], count)
    lengths = 1 + np.bincount(low if symmetric else np.append(low, high), minlength=count)
    return partition.summed(np.repeat(lengths, 3))[:, 0].astype(PETSc.IntType)


def _matrix(partition: Partition, numbers: np.ndarray, symmetric: bool) -> PETSc.Mat:
    owned, total = partition.owned, partition.index_map.size_global
    lengths, matrix = _row_lengths(partition, numbers, symmetric), PETSc.Mat().create(partition.comm)
    matrix.setSizes(((3 * owned, 3 * total),) * 2, bsize=3)
    matrix.setType("sbaij" if symmetric else "baij")
    matrix.setPreallocationNNZ((np.minimum(lengths, owned), np.minimum(lengths, total - owned)))
    matrix.setOption(PETSc.Mat.Option.NEW_NONZERO_ALLOCATION_ERR, False)  # a user's term may join two cells
    if symmetric:
        matrix.setOption(PETSc.Mat.Option.IGNORE_LOWER_TRIANGULAR, True)
    return matrix


class LinearSystem:
    """K du = -r, where a node moves by a given `jump` in the directions of `constrained` (nodes, 3, 3).

    A `symmetric` system takes symmetric blocks, unless it is `exact`: it then solves with the blocks as they are, and
    factorises their symmetric part.
    """

    def __init__(
        self, partition: Partition, constrained: np.ndarray, *, symmetric: bool = True, exact: bool = False
    ) -> None:
        self.partition, self.symmetric, self.exact = partition, symmetric, exact
        self._free, self._is_constrained = np.eye(3) - constrained, constrained.any((1, 2))
        local = np.arange(len(constrained), dtype=np.int32)
        self._numbers = partition.index_map.local_to_global(local).astype(PETSc.IntType)
        self.matrix = _matrix(partition, self._numbers, symmetric)
        self._operator = _matrix(partition, self._numbers, False) if exact else self.matrix
        self._solution, self._right = self.matrix.createVecs()
        self._ksp = PETSc.KSP()
        self._single, self._factored, self._workspace = True, False, WORKSPACE
        self.factorisations = self.iterations = 0

    def close(self) -> None:
        """Free the factorisation. All ranks must call this."""
        for item in (self._ksp, self._operator, self.matrix, self._solution, self._right):
            item.destroy()

    def begin(self, jump: np.ndarray) -> None:
        """Start a new matrix."""
        if self.matrix.isAssembled():
            self.matrix.zeroEntries()
            if self.exact:
                self._operator.zeroEntries()
        self._jump, self._lifted, self._scale = jump, np.zeros_like(jump), 0.0

    def add(self, nodes: np.ndarray, blocks: np.ndarray) -> None:
        """Add matrices (count, 3 n, 3 n), which this may overwrite, at local nodes (count, n)."""
        if not len(nodes):
            return
        count, size = len(nodes), 3 * nodes.shape[1]
        blocks = blocks.reshape(count, size, size)
        if len(touched := np.flatnonzero(self._is_constrained[nodes].any(1))):
            part, at = blocks[touched], nodes[touched]
            self._scale = max(self._scale, float(part[:, 0, 0].max()))
            np.add.at(self._lifted, at, (part @ self._jump[at].reshape(-1, size, 1)).reshape(*at.shape, 3))
            free = np.einsum("ab,caij->caibj", np.eye(at.shape[1]), self._free[at]).reshape(part.shape)
            blocks[touched] = free @ part @ free
        self._insert(nodes, blocks)

    def _insert(self, nodes: np.ndarray, blocks: np.ndarray) -> None:
        numbers = self._numbers[nodes]
        self._operator.setValuesBlockedRCV(numbers, numbers, blocks.reshape(len(nodes), -1), PETSc.InsertMode.ADD)
        if self.exact:
            halves = ((blocks + blocks.mT) / 2).reshape(len(nodes), -1)
            self.matrix.setValuesBlockedRCV(numbers, numbers, halves, PETSc.InsertMode.ADD)

    def finish(self) -> None:
        """Complete the matrix."""
        scale = self.partition.largest(np.array(self._scale))
        constrained = np.flatnonzero(self._is_constrained[: self.partition.owned])
        if len(constrained):
            self._insert(constrained[:, None], scale * (np.eye(3) - self._free[constrained]))
        self.matrix.assemble()
        if self.exact:
            self._operator.assemble()
        self.matrix.setOption(PETSc.Mat.Option.SPD, self.symmetric)  # spares MUMPS the search for pivots

    def _configure(self) -> None:
        self._ksp.destroy()
        self._ksp = PETSc.KSP().create(self.partition.comm)
        prefix, large = f"nnmat{next(_serial)}_", self.matrix.size[0] >= LARGE
        parallel = large and self.partition.comm.size > 1 and has_package("parmetis")
        ordering = 2 if not large else 5 if has_package("metis") else 7  # minimum fill, METIS, or MUMPS's choice
        settings = {
            "ksp_type": "fgmres",
            "ksp_gmres_restart": FRESH_ITERATIONS,
            "pc_type": "cholesky" if self.symmetric else "lu",
            "pc_factor_mat_solver_type": "mumps",
            "pc_precision": "single" if self._single else "double",
            "mat_mumps_icntl_7": ordering,
            "mat_mumps_icntl_28": 2 if parallel else 1,  # order in parallel,
            "mat_mumps_icntl_29": 2 if parallel else 0,  # with ParMETIS
            "mat_mumps_icntl_35": 2 if large and self._single else 0,  # compress blocks of low rank,
            "mat_mumps_cntl_7": 1e-5,  # to an accuracy that costs GMRES no further iterations
            "mat_mumps_icntl_13": 1,  # no ScaLAPACK at the root, which would refuse an indefinite tangent
            "mat_mumps_icntl_14": self._workspace,
        }
        options = PETSc.Options(prefix)
        for name, value in settings.items():
            options[name] = value
        self._ksp.setOptionsPrefix(prefix)
        self._ksp.setOperators(self._operator, self.matrix)
        self._ksp.setFromOptions()
        try:
            with self._blaming_mumps():
                self._ksp.setUp()
        finally:
            for name in settings:
                del options[name]

    def _status(self) -> int:
        """MUMPS's verdict on the last factorisation: negative if it failed."""
        return int(self._ksp.getPC().getFactorMatrix().getMumpsInfog(1))

    @contextmanager
    def _blaming_mumps(self) -> Iterator[None]:
        """A failure that is not the matrix's must not pass for a wall with no equilibrium."""
        try:
            yield
        except PETSc.Error as error:
            reason, memory = f"PETSc error {error.ierr}", error.ierr == PETSC_MEMORY or "INFOG(1)=-13" in str(error)
            raise self._failure(reason, memory=memory) from error
        if (status := self._status()) < 0 and status not in (*SINGULAR, *SHORT_OF_WORKSPACE):
            raise self._failure(f"MUMPS error {status}", memory=status in OUT_OF_MEMORY)

    def _failure(self, reason: str, *, memory: bool) -> SetupError:
        if memory:
            return SetupError(
                f"the linear solver ran out of memory on {self.matrix.size[0]:,} unknowns ({reason}); "
                "use larger cells with --size, more memory, or ranks on more machines"
            )
        return SetupError(f"the linear solver failed ({reason}), through no fault of the wall; check the installation")

    def _worth_of_a_factor(self) -> int:
        """How many iterations cost as much as a factorisation, from the length of its rows."""
        # MUMPS counts the operations too, but PETSc garbles that figure for a parallel factor in single precision.
        entries = self._ksp.getPC().getFactorMatrix().getMumpsInfog(29)
        entries = entries if entries > 0 else -1e6 * entries
        return int(min(8 + entries / self.matrix.size[0] / 30, FRESH_ITERATIONS))

    def _iterate(self, tolerance: float, *, fresh: bool) -> bool:
        if not self._factored:
            self._configure()
            self._factored = True
        self._ksp.getPC().setReusePreconditioner(not fresh)
        self._ksp.setTolerances(
            rtol=tolerance, atol=0.0, max_it=FRESH_ITERATIONS if fresh else self._worth_of_a_factor()
        )
        with self._blaming_mumps():
            self._ksp.solve(self._right, self._solution)
        if (status := self._status()) in SHORT_OF_WORKSPACE:
            if self._workspace > 30 * WORKSPACE:
                raise self._failure(f"MUMPS error {status}", memory=True)
            self._workspace, self._factored = 4 * self._workspace, False
            return self._iterate(tolerance, fresh=True)
        self.factorisations += fresh
        self.iterations += self._ksp.getIterationNumber()
        return bool(self._ksp.getConvergedReason() > 0)

    def solve(self, residual: np.ndarray, tolerance: float, *, reuse: bool) -> np.ndarray | None:
        """The step at all local nodes, for a residual at the owned ones. None if the matrix is singular.

        GMRES works in double precision. Its preconditioner is a factor in single precision, if that will
        do, and with `reuse` it is the last one, for as long as that is cheaper than a new one.
        """
        self._right.array[:] = self.free_part(-residual - self.partition.summed(self._lifted)).ravel()
        worthwhile = reuse and self._factored and self._ksp.getIterationNumber() < STALE * self._worth_of_a_factor()
        solved = worthwhile and self._iterate(tolerance, fresh=False)
        solved = solved or self._iterate(tolerance, fresh=True)
        if not solved and self._single:
            self._single = self._factored = False
            solved = self._iterate(tolerance, fresh=True)
        self._factored = solved
        step = self.free_part(self._solution.array.reshape(-1, 3))
        return self.partition.with_ghosts(step) + self._jump if solved else None

    def softest(self, reference: Callable[[np.ndarray], np.ndarray], force: np.ndarray) -> float:
        """About the least share of a reference operator's stiffness that the last matrix has, in any direction.

        This is Davidson's method. It starts from the response to a force, and the last factor steers it.
        """
        rows, self._right.array[:] = np.empty((3, DIRECTIONS, force.size)), self.free_part(force).ravel()
        for i in range(DIRECTIONS):
            self._ksp.getPC().apply(self._right, self._solution)
            self._solution.normalize()
            self.matrix.mult(self._solution, self._right)
            way = self._solution.array
            rows[:, i] = way, self._right.array, reference(way.reshape(-1, 3)).ravel()
            basis, *images = rows[:, : i + 1]
            own, other = (self.partition.comm.allreduce(basis @ image.T) for image in images)
            sizes, axes = np.linalg.eigh((other + other.T) / 2)
            axes = (axes / np.sqrt(np.abs(sizes)))[:, sizes > 1e-10 * sizes[-1]]
            shares, modes = np.linalg.eigh(axes.T @ own @ axes)
            self._right.array[:] = (mode := axes @ modes[:, 0]) @ images[0] - shares[0] * mode @ images[1]
        return float(shares[0])

    @property
    def indefinite(self) -> bool:
        """Whether the last factor of a symmetric matrix has a negative pivot."""
        return bool(self._ksp.getPC().getFactorMatrix().getMumpsInfog(12))

    def indefinite_in_double_precision(self) -> bool:
        """Like `indefinite`, but not for rounding's sake. If it was, later factors stay in double precision."""
        if not (self.indefinite and self._single):
            return self.indefinite
        self._single = False
        self._configure()
        self.factorisations += 1
        self._single = confirmed = self.indefinite
        self._factored = not confirmed
        return confirmed

    def free_part(self, vectors: np.ndarray) -> np.ndarray:
        """Vectors at the first local nodes, less their held components."""
        constrained = np.flatnonzero(self._is_constrained[: len(vectors)])
        vectors = vectors.copy()
        vectors[constrained] = (self._free[constrained] @ vectors[constrained, :, None])[..., 0]
        return vectors
