"""The covariances behind standard errors. Each says what it allows, and has `sampling(fit)`.

One that sums the rows' scores by cluster or by time also has `keys(frame)`, which gives those.
"""

from typing import assert_never

from lrpipe.config import settings
from lrpipe.stages.fit.covariance.autocorrelated import Autocorrelated
from lrpipe.stages.fit.covariance.classical import Classical
from lrpipe.stages.fit.covariance.clustered import Clustered
from lrpipe.stages.fit.covariance.heteroskedastic import Heteroskedastic

Covariance = Classical | Heteroskedastic | Clustered | Autocorrelated


def covariance_for(evaluate: settings.Evaluate) -> Covariance:
    match evaluate.std_errors:
        case "classical":
            return Classical()
        case "hc1":
            return Heteroskedastic("hc1", uses_leverage=False)
        case "hc3":
            return Heteroskedastic("hc3", uses_leverage=True)
        case settings.Clustered(columns=columns):
            return Clustered(columns)
        case settings.Hac(hac=column, lags=lags):
            return Autocorrelated(column, lags)
        case _:
            assert_never(evaluate.std_errors)
