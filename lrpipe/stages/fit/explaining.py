"""A fit's importance and effects, with what only the fit knows: the cross-products and the covariance."""

import numpy as np
import polars as pl

from lrpipe.model.effects import Effects
from lrpipe.numeric import Array, squares
from lrpipe.numeric.inference import t_quantile
from lrpipe.stages.fit.absorbing import Within
from lrpipe.stages.fit.inference import Inference
from lrpipe.stages.fit.problem import Problem

_MOST_BANDS = 300  # levels of a category


def squares_of_effects(effects: Effects, problem: Problem) -> Array:
    """Return each effect's weighted sum of squares over the training rows, within their groups."""
    training = problem.training
    root = training.unabsorbed.root(problem.folds)
    has_model = effects.model.has_model
    values = [root.inputs[:, :, places] @ each[:, :, None] for places, each in effects.maps.values()]
    sums = has_model @ squares(root.centred(np.concatenate([root.inputs[:, :, :0], *values], axis=2)), 1)
    if isinstance(training, Within):
        weights = {each.feature.name: own for each, own in zip(training.categories, training.weights, strict=True)}
        sums = np.append(sums, [weights[name] @ each.effects**2 for name, each in effects.model.absorbed.items()])
    return np.asarray(sums)


def effects_of(effects: Effects, problem: Problem, inference: Inference | None) -> pl.DataFrame | None:
    """Return each feature's effect with its band, unless there is a model for each group."""
    if problem.config.fit.by:
        return None
    shapes, margins = list(effects.shapes()), {}
    if inference:
        sampling, terms = inference.sampling, np.asarray(inference.fit.qr.terms)[0]
        quantile = t_quantile(sampling.df, problem.config.evaluate.level)
        for shape in shapes:
            if len(shape.effects) <= _MOST_BANDS or shape.columns is not None:
                places, contrasts = effects.contrasts(shape)
                own = np.flatnonzero(terms[places].any(axis=0))
                of_terms = contrasts @ terms[places][:, own]
                variances = (of_terms @ sampling.covariance[0][own[:, None], own] * of_terms).sum(axis=1)
                margins[shape.name] = quantile * np.sqrt(np.maximum(variances, 0.0))
    return effects.table(shapes, margins)
