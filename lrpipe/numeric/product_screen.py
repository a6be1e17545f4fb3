"""How much the penalised products of two sets of columns would explain, beyond what each set explains alone."""

from dataclasses import dataclass

import numpy as np

from lrpipe.numeric import Array

_SIGNALS = np.geomspace(0.1, 1e6, 30)[:, None]  # the ratios of signal to noise that are tried


@dataclass(frozen=True)
class ProductScreen:
    left: Array  # columns × rows. Both start with the constant, and this one is multiplied by the weights' roots
    right: Array
    mixes: Array  # the products' principal components, free of both sets, as mixes of all of left ⊗ right
    strengths: Array  # each component's sum of squares

    @staticmethod
    def of(left: Array, right: Array, roots: Array) -> "ProductScreen":
        left, right = np.vstack([roots, left * roots]), np.vstack([np.ones(len(roots)), right])
        both = (left[:, None] * right).reshape(-1, len(roots))
        gram, is_product = both @ both.T, np.outer(np.arange(len(left)), np.arange(len(right))).ravel() > 0
        margins, mixes = gram[~is_product][:, ~is_product], np.eye(len(gram))[:, is_product]
        margins += np.diag(np.where(margins.diagonal() > 0, 1e-8 * margins.diagonal(), 1.0))
        mixes[~is_product] = -np.linalg.solve(margins, gram[~is_product][:, is_product])
        strengths, components = np.linalg.eigh(mixes.T @ gram @ mixes)
        unit = max(strengths.max(), 1e-6 * gram.diagonal()[is_product].max()) or 1.0
        return ProductScreen(left, right, mixes @ components / np.sqrt(unit), np.maximum(strengths, 0) / unit)

    def fit(self, residuals: Array) -> tuple[float, Array]:
        """Return the gain in restricted log-likelihood at the best penalty, and what it explains of each row."""
        xty = (self.left * residuals @ self.right.T).ravel() @ self.mixes
        shrinkers = _SIGNALS / (1 + _SIGNALS * self.strengths)
        unexplained = np.maximum(1 - shrinkers @ xty**2 / (residuals @ residuals), 1e-12)
        gains = -(len(residuals) * np.log(unexplained) + np.log1p(_SIGNALS * self.strengths).sum(axis=1)) / 2
        coefficients = (self.mixes @ (shrinkers[gains.argmax()] * xty)).reshape(len(self.left), len(self.right))
        return float(gains.max()), (self.left * (coefficients @ self.right)).sum(axis=0)
