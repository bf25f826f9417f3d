"""Products and solves of dense matrices. Nothing here allocates."""

import numpy as np
from numba.extending import register_jitable

from kf_fusion.kalman.arrays import Array, add_row, add_three_rows, copy_matrix
from kf_fusion.kalman.compiled import entry_point, kernel
from kf_fusion.kalman.update import cholesky, whiten_rows

# Multiplications in a product from which BLAS repays the cost of calling it.
WORTH_BLAS = 100


# numba's `dot` compiles only with its run time, though it allocates nothing when given a target.
@register_jitable(_nrt=True, no_cfunc_wrapper=True)
def _blas_product(target: Array, left: Array, right: Array) -> None:
    np.dot(left, right, target)


@kernel
def multiply(target: Array, left: Array, right: Array) -> None:
    """target = left @ right, for contiguous matrices or their transposes."""
    rows, inner = left.shape
    columns = right.shape[1]
    if rows * inner * columns >= WORTH_BLAS:
        _blas_product(target, left, right)
        return
    for i in range(rows):
        for j in range(columns):
            total = 0.0
            for k in range(inner):
                total += left[i, k] * right[k, j]
            target[i, j] = total


@entry_point
def affine(target: Array, matrix: Array, x: Array, offset: Array) -> None:
    """target = matrix @ x + offset"""
    for i in range(len(target)):
        total = offset[i]
        for j in range(len(x)):
            total += matrix[i, j] * x[j]
        target[i] = total


@entry_point
def is_definite(matrix: Array, root: Array) -> bool:
    """Whether a matrix is exactly symmetric and positive definite. `root` is scratch."""
    cholesky(root, matrix)
    for i in range(len(matrix)):
        for j in range(i + 1):
            if matrix[i, j] != matrix[j, i] or not root[i, i] > 0.0:
                return False
    return True


@kernel
def add_symmetric(target: Array, first: Array, second: Array) -> None:
    """target = first + second, from their lower triangles. The target may be either of them."""
    for i in range(target.shape[0]):
        for j in range(i + 1):
            target[i, j] = target[j, i] = first[i, j] + second[i, j]


@kernel
def solve(solution: Array, matrix: Array, rows: Array, root: Array) -> None:
    """solution = matrix⁻¹ rows, for a covariance that may be singular. `root` is scratch."""
    cholesky(root, matrix)
    copy_matrix(solution, rows)
    whiten_rows(solution, root)
    size = len(root)
    for i in range(size - 1, -1, -1):  # back through Lᵀ; a dependent row becomes zero
        rest = size - (size - i - 1) % 3
        for k in range(i + 1, rest, 3):
            weights = -root[k, i], -root[k + 1, i], -root[k + 2, i]
            add_three_rows(solution, i, weights, solution, k)
        for k in range(rest, size):
            add_row(solution, i, -root[k, i], solution, k)
        inverse = 1.0 / root[i, i] if root[i, i] > 0.0 else 0.0
        for j in range(solution.shape[1]):
            solution[i, j] *= inverse
