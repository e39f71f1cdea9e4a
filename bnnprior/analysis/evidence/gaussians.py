"""A Gaussian prior N(m, K) times a Gaussian factor of precision W for each row.

Arrays over the predictors have the shape `(row, column)`. The posterior's covariance is
Σ = (K⁻¹ + W)⁻¹, and R = (K + W⁻¹)⁻¹. Neither K nor W need have an inverse.
"""

from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import linalg, special


class Posterior(Protocol):
    log_determinant: float  # of I + K W

    def step(self, force: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """K⁻¹ Σ and Σ, each times this array."""

    @property
    def marginals(self) -> np.ndarray:
        """Σ within each row."""

    def in_covariance(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The symmetric part of left rightᵀ − R/2, as a gradient in the prior's covariance."""


class JointGaussian:
    """Any K and W, through a square root of K, which stays accurate however wide the prior is."""

    def __init__(self, covariance: np.ndarray, shape: tuple[int, int]) -> None:
        self._is_shared = len(covariance) == shape[0] and shape[1] > 1
        factor, order, rank, _ = linalg.lapack.dpstrf(covariance, lower=True)
        root = np.tril(factor)[np.argsort(order), :rank]
        root = np.kron(root, np.eye(shape[1])) if self._is_shared else root
        self.root = root.reshape(*shape, -1)

    def given(self, precision: np.ndarray, _: np.ndarray) -> "_JointPosterior":
        """Raises LinAlgError if negative curvature leaves no Gaussian."""
        return _JointPosterior(self.root, precision, self._is_shared)


class _JointPosterior:
    def __init__(self, root: np.ndarray, precision: np.ndarray, is_shared: bool) -> None:
        self._precision, self._is_shared = precision, is_shared
        self._root = root.reshape(root.shape[0] * root.shape[1], -1)
        inner = self._root.T @ _by_row(precision, root).reshape(self._root.shape)
        inner[np.diag_indices_from(inner)] += 1
        self._factor = linalg.cholesky(inner, lower=True, check_finite=False)
        self.log_determinant = 2 * float(np.log(np.diag(self._factor)).sum())

    def step(self, force: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        along = self._root.T @ force.ravel()
        move = self._root @ linalg.cho_solve((self._factor, True), along, check_finite=False)
        move = move.reshape(force.shape)
        return force - np.einsum("rcd,rd->rc", self._precision, move), move

    @cached_property
    def _spread(self) -> np.ndarray:
        """A square root of Σ, as `(row, column, rank)`."""
        root = linalg.solve_triangular(self._factor, self._root.T, lower=True, check_finite=False)
        return root.T.reshape(*self._precision.shape[:2], len(root))

    @cached_property
    def marginals(self) -> np.ndarray:
        return self._spread @ self._spread.swapaxes(1, 2)

    def in_covariance(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        rows, columns = left.shape
        pulled = _by_row(self._precision, self._spread).reshape(self._root.shape)
        outer = np.outer(left, right)
        whole = (outer + outer.T + pulled @ pulled.T) / 2
        blocks = whole.reshape(rows, columns, rows, columns)
        blocks[range(rows), :, range(rows)] -= self._precision / 2
        return np.einsum("acbc->ab", blocks) if self._is_shared else whole


def _by_row(matrices: np.ndarray, arrays: np.ndarray) -> np.ndarray:
    return matrices * arrays if matrices.shape[1] == 1 else matrices @ arrays


class ByColumn:
    """One K for all columns, and a W that is diagonal or a softmax's.

    The work then grows with the number of columns, not with its cube. See Rasmussen and Williams
    (2006), *Gaussian processes for machine learning*, section 3.5.
    """

    def __init__(self, covariance: np.ndarray, is_softmax: bool) -> None:
        rounding = 1e-14 * np.trace(covariance)  # which would else make it indefinite
        self._covariance = covariance + rounding * np.eye(len(covariance))
        self._is_softmax = is_softmax

    def given(self, precision: np.ndarray, predictors: np.ndarray) -> "_ColumnPosterior":
        if self._is_softmax:
            return _ColumnPosterior(self._covariance, softmax_weights(precision, predictors), True)
        diagonals = np.maximum(np.einsum("rcc->rc", precision), 0)
        return _ColumnPosterior(self._covariance, diagonals, False)


def softmax_weights(precision: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """The d = tπ for which W = t (diag π − π πᵀ), if W is of that form. t counts a row's labels."""
    shares = special.softmax(logits, 1)
    of_one_label = np.sum(shares * (1 - shares), 1)
    traces = np.einsum("rcc->r", precision)
    # Where a class is certain W is all rounding, and any t will do.
    is_known = of_one_label > 1e-10
    return shares * np.where(is_known, np.maximum(traces, 0) / of_one_label.clip(1e-10), 1)[:, None]


class _ColumnPosterior:
    def __init__(self, covariance: np.ndarray, weights: np.ndarray, is_softmax: bool) -> None:
        self._covariance, self.log_determinant = covariance, 0.0
        self._parts = np.empty((weights.shape[1], *covariance.shape))  # each R but for the softmax
        for part, root in zip(self._parts, np.sqrt(weights.T), strict=True):
            outer = np.outer(root, root)
            inner = outer * covariance
            inner[np.diag_indices_from(inner)] += 1
            np.multiply(outer, self._inverse(inner), out=part)
        self._coupling = None
        if is_softmax:
            labels = weights.sum(1)
            self._coupling = self._inverse(self._parts.sum(0) + np.diag(labels == 0))
            self.log_determinant -= float(np.log(labels[labels > 0]).sum())

    def _inverse(self, matrix: np.ndarray) -> np.ndarray:
        """It also adds the matrix's log determinant to the total."""
        factor = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        self.log_determinant += 2 * float(np.log(np.diag(factor)).sum())
        lower = linalg.lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        lower[np.diag_indices_from(lower)] /= 2
        return lower + lower.T

    def step(self, force: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        held = (self._parts @ (force.T @ self._covariance)[..., None])[..., 0]
        if self._coupling is not None:
            held = held - self._parts @ (self._coupling @ held.sum(0))
        weights = force - held.T
        return weights, self._covariance @ weights

    @cached_property
    def marginals(self) -> np.ndarray:
        pulled = self._covariance @ self._parts
        own = np.diag(self._covariance) - np.einsum("crs,rs->cr", pulled, self._covariance)
        blocks = own.T[..., None] * np.eye(len(own))
        if self._coupling is not None:
            blocks += (pulled @ self._coupling).swapaxes(0, 1) @ pulled.transpose(1, 2, 0)
        return blocks

    def in_covariance(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        held = self._parts.sum(0)
        if self._coupling is not None:
            stacked = self._parts.reshape(-1, len(held))
            held -= stacked.T @ (self._coupling @ self._parts).reshape(stacked.shape)
        outer = left @ right.T
        return (outer + outer.T - held) / 2


Prior = JointGaussian | ByColumn
