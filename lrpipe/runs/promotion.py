"""Whether a new model may take an alias. The rules are tried in the order in which docs/promotion.md has them."""

from collections.abc import Callable
from dataclasses import dataclass

from lrpipe.config.metrics import MEASURES
from lrpipe.config.periods import earlier
from lrpipe.config.settings import Promote
from lrpipe.errors import DataError, LrpipeError, TrackingError
from lrpipe.io.mapped import MappedParquet
from lrpipe.model.forecaster import Forecaster
from lrpipe.model.model import Model
from lrpipe.runs.comparison import compare
from lrpipe.runs.fairness import overlap
from lrpipe.runs.record import Decision, Holder, Promotion, Record
from lrpipe.runs.vintage import days_old, older_data, population
from lrpipe.stages.checked import Checked
from lrpipe.wording import counted, figure, first_line, quoted

_MOST_LOST = 0.01  # of the held-out rows. A model that scores fewer is worse, whatever its error on the rest.
_BY_HAND = "If the change is meant, move the alias once with lrpipe promote"
_SAFE_SPLITS = (
    "Splits that stay fair as data grows are {method: time, column: DATE, last: 7d}, {method: group, column: ID} with "
    f"the same seed, and random when rows are only appended and dates are chosen by load.window. {_BY_HAND}"
)


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    reason: str
    comparison: dict[str, float] | None = None


@dataclass(frozen=True)
class Contender:
    """A run that would take an alias. Each kind of model says how it is compared with the holder's."""

    rules: Promote
    record: Record
    checked: Checked

    def against(self, holder: Holder | None, fetch: Callable[[], Model | Forecaster]) -> Promotion:
        """Return the decision and its reason. `fetch` loads the holder's model, which not every rule needs."""
        verdict = self._by_the_records(holder)
        if verdict is None:
            assert holder
            verdict = self._by_the_models(holder, fetch)
        promotion: Promotion = {
            "alias": self.rules.alias,
            "holder": holder["version"] if holder else None,
            "decision": verdict.decision,
            "reason": verdict.reason,
        }
        if holder:
            promotion["holder_as_of"] = _day_of(holder)
            promotion["holder_age_days"] = days_old(_day_of(holder), self.checked.loaded.config.load.as_of)
        if verdict.comparison:
            promotion["comparison"] = verdict.comparison
        return promotion

    def _by_the_records(self, holder: Holder | None) -> Verdict | None:
        record, now = self.record, self.record["period"]
        if not record["gates_passed"]:
            return Verdict("keep", "it failed a gate")
        if holder is None:
            return Verdict("promote", f"{record['register']}@{self.rules.alias} had no holder yet")
        version, then = f"version {holder['version']}", holder["record"]
        if then and then.get("identity") == record["identity"]:
            return Verdict("keep", f"{version} holds the alias already, and has the same data and settings")
        if holder["pinned"]:
            return Verdict("keep", f"the alias is pinned to {version}. lrpipe promote without --pin releases it")
        if then and population(then["parameters"]) != population(record["parameters"]):
            wheres = (each["parameters"].get("load.where") for each in (record, then))
            ours, theirs = (f"the rows where {each}" if each else "every row" for each in wheres)
            change = (
                "a formula behind load.where differs" if ours == theirs else f"it has {theirs}, and this run has {ours}"
            )
            advice = f"For dates that roll on, use load.window, and for other rows another track.register. {_BY_HAND}"
            return Verdict("refuse", f"{version} is a model of another population: {change}.\n{advice}")
        if holder["as_of"] and now["as_of"] < holder["as_of"]:
            return Verdict("keep", f"this run is as of {now['as_of']}, and {version} as of {holder['as_of']}")
        if then and "period" in then and (how := older_data(now, then["period"])):
            return Verdict("keep", f"its data is older than that of {version}: {how}")
        return None

    def _by_the_models(self, holder: Holder, fetch: Callable[[], Model | Forecaster]) -> Verdict:
        version, overdue = f"version {holder['version']}", self._overdue(holder)
        try:
            model = fetch()
        except TrackingError:
            raise
        except LrpipeError as error:
            return overdue or Verdict("refuse", f"could not load the holder, {version}: {first_line(error)}")
        if mismatch := self._mismatch(model):
            return Verdict("refuse", f"{version} {mismatch}.\nRegister this model under another name")
        if self._has_older_data(model):
            return Verdict("keep", f"its data is older than the training rows of {version}")
        try:
            verdict = self._on_held_out_rows(holder, model)
        except LrpipeError as error:
            verdict = Verdict("refuse", f"{version} cannot be compared fairly: {error}".rstrip("."))
        if overdue and verdict.decision != "promote":
            return Verdict("promote", overdue.reason, verdict.comparison)
        return verdict

    def _overdue(self, holder: Holder) -> Verdict | None:
        as_of, most = self.checked.loaded.config.load.as_of, self.rules.max_age
        if most is None or _day_of(holder) >= str(earlier(as_of, most)):
            return None
        age = counted(days_old(_day_of(holder), as_of), "day")
        return Verdict("promote", f"version {holder['version']} was {age} old, past max_age: {most}")

    def _mismatch(self, theirs: Model | Forecaster) -> str | None:
        """Return how the holder's model answers another question, if it does."""
        raise NotImplementedError

    def _has_older_data(self, theirs: Model | Forecaster) -> bool:
        """Return whether the data is older than what the model itself shows, which needs no record of its run."""
        raise NotImplementedError

    def _on_held_out_rows(self, holder: Holder, theirs: Model | Forecaster) -> Verdict:
        raise NotImplementedError

    def _by_loss(self, name: str, holder: Holder, found: dict[str, float]) -> Verdict:
        new, old, title = found[f"new_{name}"], found[f"holder_{name}"], MEASURES[name].label
        reason = (
            f"held-out {title} is {figure(new)}, against {figure(old)} for version {holder['version']} "
            f"(difference {figure(found['difference'])}, interval {figure(found['low'])} to {figure(found['high'])})"
        )
        if new <= old * (1 + 1e-9):
            return Verdict("promote", reason, found)
        if new <= old * (1 + self.rules.tolerance):
            return Verdict("promote", f"{reason}, which is within tolerance: {self.rules.tolerance:g}", found)
        return Verdict("keep", reason, found)


@dataclass(frozen=True)
class RegressionContender(Contender):
    model: Model
    predictions: MappedParquet  # of the model before any refit

    def _mismatch(self, theirs: Model | Forecaster) -> str | None:
        ours = self.model
        if not isinstance(theirs, Model):
            return "is a forecast"
        if theirs.target != ours.target or theirs.spec.formulas(ours.target) != ours.spec.formulas(ours.target):
            return f"predicts another target, {quoted(theirs.target)}"
        return None if theirs.loss == ours.loss else f"predicts {theirs.loss.aim}, and this model {ours.loss.aim}"

    def _has_older_data(self, theirs: Model | Forecaster) -> bool:
        assert isinstance(theirs, Model)
        then, now, times = theirs.lineage, self.model.lineage, self.checked.scanned.times
        if then.last_time is None or times.split is None or then.split.column != now.split.column:
            return False
        return then.split_formula == now.split_formula and times.split[1] < then.last_time

    def _on_held_out_rows(self, holder: Holder, theirs: Model | Forecaster) -> Verdict:
        assert isinstance(theirs, Model)
        model, scanned = theirs.as_evaluated(), self.checked.scanned
        then = holder["record"].get("period") if holder["record"] else None
        if why := overlap(model, then, self.model, self.record["period"], scanned):
            raise DataError(f"it may have trained on this run's held-out rows, because {why}.", _SAFE_SPLITS)
        found = compare(model, self.checked, self.predictions, self.model.level)
        if found["rows_lost"] > _MOST_LOST * scanned.row_counts.test:
            reason = f"it scores {found['rows_lost']:,} fewer of the held-out rows than version {holder['version']}"
            return Verdict("keep", reason, found)
        return self._by_loss(model.loss.name, holder, found)


def _day_of(holder: Holder) -> str:
    """Return the day from which a holder's age is counted."""
    return holder["as_of"] or holder["registered"]
