"""The search for a budget, in words and as a table."""

from detector.backtest.budget import LEAST_ALLOWANCE, Budget, Trial, Tuning
from detector.backtest.figures import Figures
from detector.backtest.tables import Table
from detector.backtest.wording import amount, caught, delay, duration
from detector.text import counted


def trials(tuning: Tuning) -> Table:
    labelled = tuning.trials[0].figures.faults is not None
    columns = ["Settings", "False pages" if labelled else "Pages", "Rate", "At most (95%)", "In budget"]
    rows = []
    for trial in tuning.trials:
        rates = [_rate(tuning, rate) for rate in (trial.rate, trial.rate_at_most)]
        cost = [caught(trial.figures), delay(trial.figures)] if labelled else []
        fit = "chosen" if trial is tuning.chosen else "yes" if trial.fits else "no"
        rows.append([changes(trial), f"{trial.counted:,}", *rates, fit, *cost])
    marked = tuning.trials.index(tuning.chosen) if tuning.chosen else None
    return Table([*columns, *(["Caught", "Median delay"] if labelled else [])], rows, marked)


def advice(tuning: Tuning) -> str:
    """What the search for a budget comes to."""
    if tuning.status == "too_short":
        said = f"The history is too short to tell whether any settings keep to {tuning.budget}."
        budget = Budget.parse(tuning.budget)
        have, need = (_length(budget, periods) for periods in (tuning.periods, LEAST_ALLOWANCE / budget.pages))
        have = f"just under {have}" if have == need else have
        least = f" It can test {_rate(tuning, tuning.least_testable)} or more." if tuning.least_testable else ""
        return f"{said} That takes {need} of normal running after the warm-up, and there are {have}.{least}"
    given, chosen = tuning.trials[0], tuning.chosen
    if chosen is None:
        best = min(tuning.trials, key=lambda trial: trial.counted)
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in best.kinds.items())
        return (
            f"No settings that were tried keep to {tuning.budget}. The fewest pages are {_rate(tuning, best.rate)} "
            f"({kinds}). Ignore the sensors that raise them, or give those sensors rules."
        )
    pages = "pages" if chosen.figures.faults is None else "false pages"
    rate = f"{pages} come to {_rate(tuning, chosen.rate)}"
    if chosen is given:
        return f"The settings as given keep to {tuning.budget}: {rate}."
    said = f"With {changes(chosen)}, {rate} instead of {_rate(tuning, given.rate)}, within {tuning.budget}."
    return f"{said} {_cost(given.figures, chosen.figures)}"


def _cost(before: Figures, after: Figures) -> str:
    if before.caught is None or after.caught is None:
        fewer = counted(before.pages - after.pages, "page")
        return f"Whether the {fewer} fewer include real faults cannot be told without --label or --faults."
    change = after.caught - before.caught
    cost = f"{'gains' if change > 0 else 'costs'} {counted(abs(change), 'fault')}" if change else "costs no fault"
    slower = f" The median delay goes from {delay(before)} to {delay(after)}." if before.caught and after.caught else ""
    return f"That {cost}: {caught(after)} are caught.{slower}"


def _length(budget: Budget, periods: float) -> str:
    length = periods * budget.period
    return duration(None, length) if budget.in_records else duration(length * 86_400)


def _rate(tuning: Tuning, pages: float) -> str:
    return f"{amount(pages)}/{tuning.budget.partition('/')[2]}"


def changes(trial: Trial) -> str:
    return ", ".join(f"{name}: {value:g}" for name, value in trial.changes.items()) or "as given"
