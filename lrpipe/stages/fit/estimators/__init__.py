"""The estimators. Each has its `traits`, and four methods.

- `alphas(settings, problems)` returns the penalties to try, in falling order, or [0] if it has none.
- `solve(problem, alphas)` returns a solution for each of them.
- `hat_root(problem, solution)` returns K (groups × columns × any), such that a row's leverage is weight·‖x'K‖².
- `inference(problem, solution)` returns what is known of the estimates' uncertainty, or None.
"""

from typing import assert_never

from lrpipe.config.settings import Fit
from lrpipe.numeric.loss import Pinball
from lrpipe.stages.fit.estimators.huber import Huber
from lrpipe.stages.fit.estimators.least_squares import LeastSquares
from lrpipe.stages.fit.estimators.penalised import Penalised
from lrpipe.stages.fit.estimators.quantile import Quantile

Estimator = LeastSquares | Penalised | Huber | Quantile


def estimator_for(settings: Fit) -> Estimator:
    match settings.model:
        case "ols":
            return LeastSquares()
        case "ridge":
            return Penalised("ridge", l1_ratio=0.0)
        case "lasso":
            return Penalised("lasso", l1_ratio=1.0)
        case "elastic_net":
            return Penalised("elastic net", settings.l1_ratio)
        case "huber":
            return Huber()
        case "quantile":
            return Quantile(Pinball(settings.quantile))
        case _:
            assert_never(settings.model)
