"""What a model is judged by, in a search and against the holder of an alias. Errors are actual − prediction."""

from dataclasses import dataclass

from lrpipe.numeric import Array


@dataclass(frozen=True)
class Squared:
    """Its mean is least when the prediction is the mean."""

    name = "mse"
    aim = "the mean"

    def of(self, errors: Array) -> Array:
        return errors**2


@dataclass(frozen=True)
class Pinball:
    """Its mean is least when the prediction is the quantile."""

    quantile: float

    name = "pinball"

    @property
    def aim(self) -> str:
        return f"the {self.quantile:g} quantile"

    def of(self, errors: Array) -> Array:
        return errors * self.slope(errors)

    def slope(self, errors: Array) -> Array:
        return self.quantile - (errors < 0)


Loss = Squared | Pinball
