"""What `search: auto` may change in a config, which is whatever the config does not itself set."""

from collections.abc import Iterable, Mapping
from typing import Any

from lrpipe.config.rules import Kind
from lrpipe.config.settings import Config
from lrpipe.design.features import DenseFeature, feature_for


def with_options(config: Config, names: Iterable[str], **options: Any) -> Config:
    """Return the config with these options set for each of the features."""
    features = config.all_features()
    features |= {name: features[name].model_copy(update=options) for name in names}
    return config.model_copy(update={"features": features})


def unset(config: Config, names: Iterable[str], *options: str) -> list[str]:
    """Return those of the features for which the config sets none of the options."""
    features = config.all_features()
    return [name for name in names if features[name].model_fields_set.isdisjoint(options)]


def numbers_in(config: Config, kinds: Mapping[str, Kind]) -> list[str]:
    features = config.all_features().items()
    return [name for name, each in features if isinstance(feature_for(name, each, kinds[name]), DenseFeature)]


def as_read(config: Config, kinds: Mapping[str, Kind]) -> Config:
    """Return the config by which the data is validated and scanned. Under `auto`, a number may be missing."""
    if config.search != "auto":
        return config
    return with_options(config, unset(config, numbers_in(config, kinds), "missing"), missing="mean")


def with_section(config: Config, section: str, **settings: Any) -> Config:
    return config.model_copy(update={section: getattr(config, section).model_copy(update=settings)})


def with_pairs(config: Config, pairs: Iterable[tuple[str, str]]) -> Config:
    return config.model_copy(update={"interactions": tuple(pairs)})
