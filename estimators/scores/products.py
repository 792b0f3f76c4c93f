"""Squares and products of the terms that a linear model has missed.

A tree asks about one term at a time, so it is slow to find a product whose factors do nothing
alone. All products are screened at once by their score statistics, and the likeliest enter in turn.
"""

import numpy as np

from riverside.estimators.inputs.linear import BLOCK, Floats, Ints, gram

ROUNDS, SCREENED, EACH_ROUND = 3, 40, 6
SIGNIFICANT = 4.0  # the least z with which a product enters
FEWEST = 20  # people on each side of a factor's mean, without whom its products are guesswork
CLIP = 4.0  # SDs; the product of two outliers would pass for a pattern


def with_products(matrix: Floats, pattern: Ints, gradient: Floats, hessian: Floats) -> Floats:
    """``matrix`` (patterns, 1 + terms), and after it the products that go with what it leaves.

    ``gradient`` and ``hessian`` are those of each person's loss, at the fit to the terms alone.
    """
    size = len(matrix)
    weights, people = np.bincount(pattern, hessian, size), np.bincount(pattern, minlength=size)
    terms = _factors(matrix[:, 1:], people)
    for _ in range(ROUNDS):
        z = _screen(terms, pattern, gradient)
        if z.max(initial=0) <= SIGNIFICANT:
            break
        best = np.argsort(-z, kind="stable")[:SCREENED]
        pairs = np.divmod(best[z[best] > SIGNIFICANT - 1], terms.shape[1])
        both = np.hstack([matrix, terms[:, pairs[0]] * terms[:, pairs[1]]])
        products, scores = gram(both, weights), np.bincount(pattern, gradient, size) @ both
        products += 1e-6 * np.eye(len(products))  # for a category that nobody here is in
        dispersion = float(gradient @ gradient / hessian.sum())
        kept = _enter(products, scores, matrix.shape[1], dispersion)
        if len(kept) == matrix.shape[1]:
            break
        new = both.take(kept[matrix.shape[1] :], 1)  # may be factors in their turn
        terms = np.hstack([terms, _factors((new - new.mean(axis=0)) / new.std(axis=0), people)])
        matrix, slopes = both.take(kept, 1), np.linalg.solve(products[kept][:, kept], scores[kept])
        gradient = gradient - hessian * (matrix @ slopes)[pattern]
    return matrix


def _factors(terms: Floats, people: Ints) -> Floats:
    """Those of the standardised terms that may be multiplied, with their outliers pulled in."""
    above = people.astype(float) @ (terms > 0)
    return terms[:, np.minimum(above, people.sum() - above) >= FEWEST].clip(-CLIP, CLIP)


def _screen(terms: Floats, pattern: Ints, gradient: Floats) -> Floats:
    """Each product's robust z against the gradient, as a flat upper triangle."""
    sums, noise = np.zeros((2, terms.shape[1], terms.shape[1]))
    for start in range(0, len(pattern), BLOCK):
        rows = terms[pattern[start : start + BLOCK]]
        scores = rows * gradient[start : start + BLOCK, None]
        sums += scores.T @ rows
        noise += (scores**2).T @ rows**2
    # Rounded, so that of two equivalent products the first always wins.
    return np.triu(np.abs(sums) / np.sqrt(noise + 1e-300)).ravel().round(2)


def _enter(products: Floats, scores: Floats, given: int, dispersion: float) -> list[int]:
    """The first columns, which are ``given``, and those that are significant given all before."""
    kept = list(range(given))
    for _ in range(EACH_ROUND):
        explained = np.linalg.solve(products[kept][:, kept], products[kept])
        variance = np.diag(products) - np.sum(products[kept] * explained, axis=0)
        new = variance > 1e-6 * np.diag(products) + 1e-4
        z = np.abs(scores - scores[kept] @ explained) / np.sqrt(
            dispersion * np.where(new, variance, np.inf)
        )
        if z.max() <= SIGNIFICANT:
            break
        kept.append(int(z.round(2).argmax()))
    return kept
