"""How well the honest nodes are connected among themselves."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, laplacian
from scipy.sparse.linalg import ArpackNoConvergence, eigsh

from byzlab.topology.mixing import Mixing

_DENSE_UP_TO = 300  # nodes
_LANCZOS = {"ncv": 40, "maxiter": 100, "tol": 1e-9}
_SHIFT = 1e-9


class HonestGraph:
    """Its mixing matrix is the honest nodes' block, with the attackers' weight on the diagonal."""

    def __init__(self, mixing: Mixing, is_honest: np.ndarray) -> None:
        self.nodes = np.flatnonzero(is_honest)
        is_kept = is_honest[mixing.receivers] & is_honest[mixing.senders] & mixing.is_message
        ranks = np.cumsum(is_honest) - 1
        ends = ranks[mixing.receivers[is_kept]], ranks[mixing.senders[is_kept]]
        weights = sparse.csr_array((mixing.weights[is_kept], ends), (len(self.nodes),) * 2)
        self.parts, self._part_of = connected_components(weights, directed=False)
        self._laplacian = sparse.csc_array(laplacian(weights))

    @property
    def smallest_part(self) -> list[int]:
        return list(self.nodes[self._part_of == np.bincount(self._part_of).argmin()].tolist())

    @property
    def connectivity(self) -> float:
        """The Laplacian's second-smallest eigenvalue."""
        return self._fiedler[0]

    @property
    def fiedler_vector(self) -> np.ndarray:
        """That eigenvalue's unit vector, whose signs are the two sides of the weakest cut."""
        return self._fiedler[1]

    @cached_property
    def spectral_gap(self) -> float:
        """1 less the second-largest magnitude among the mixing matrix's eigenvalues."""
        matrix = self._laplacian
        if 2 * matrix.diagonal().max() <= 2 - self.connectivity:  # by Gershgorin's theorem
            return self.connectivity
        if len(self.nodes) <= _DENSE_UP_TO:
            largest = np.linalg.eigvalsh(matrix.toarray())[-1]
        else:
            largest = self._nearest(1, "LA", 2 * matrix.diagonal().max() + _SHIFT)[0][0]
        return max(0.0, min(self.connectivity, 2 - float(largest)))

    @cached_property
    def _fiedler(self) -> tuple[float, np.ndarray]:
        if len(self.nodes) == 1:
            return 0.0, np.zeros(1)
        if self.parts > 1:
            side = (self._part_of == 0) - np.mean(self._part_of == 0)
            return 0.0, side / np.linalg.norm(side)
        if len(self.nodes) <= _DENSE_UP_TO:
            values, vectors = np.linalg.eigh(self._laplacian.toarray())
        else:
            values, vectors = self._nearest(2, "SA", -_SHIFT)
        second = np.argsort(values)[1]
        return float(values[second]), vectors[:, second]

    def _nearest(self, count: int, which: str, bound: float) -> tuple[np.ndarray, np.ndarray]:
        """The eigenpairs at one end of the spectrum, which lies just within `bound`."""
        start = np.random.default_rng(0).standard_normal(len(self.nodes))
        try:
            values, vectors = eigsh(self._laplacian, count, which=which, v0=start, **_LANCZOS)
        except ArpackNoConvergence:  # Such a graph has small cuts, and so sparse factors.
            values, vectors = eigsh(self._laplacian, count, sigma=bound, v0=start)
        return values, vectors
