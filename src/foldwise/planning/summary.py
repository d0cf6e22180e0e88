"""A plan in words: what is shared, and what is not and why."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from foldwise.planning.job import Job
from foldwise.planning.plan import Plan
from foldwise.planning.steps import Step, fit_params_of
from foldwise.rules.refusals import Refusal


def shared_steps(plan: Plan, job: Job) -> Iterator[str]:
    users: Counter[str] = Counter()
    branches = defaultdict(set)
    phrases: dict[str, None] = {}
    for _, route in plan.candidates:
        for depth, step in enumerate(route[:-1], start=1):
            label = _label(step)
            users[label] += 1
            branches[label].add(route[:depth])
    for step, (_, reason) in _uses_and_reasons(plan, job).items():
        if step.rule is not None and reason is None:
            phrases[f"{_label(step)}: {step.rule.shares}"] = None
    for label, count in users.items():
        if (n_fits := len(branches[label])) < count:
            yield f"{label}: fitted {'once' if n_fits == 1 else f'{n_fits:,} times'} a fold for {count:,} candidates"
    yield from phrases
    yield "each fold is sliced once, and each prediction is made once for all metrics"


def declined_steps(plan: Plan, job: Job) -> Iterator[str]:
    reasons: Counter[tuple[str, str]] = Counter()
    last_steps = {route[-1] for _, route in plan.candidates}
    for step, (count, reason) in _uses_and_reasons(plan, job).items():
        if reason is None and step.rule is None and step in last_steps:
            reason = "no rule knows this class"
        if reason is not None:
            reasons[_label(step), reason] += count
    for (label, reason), count in reasons.items():
        yield f"{label}, ordinary fits for {count:,} of {len(plan.candidates):,} candidates: {reason}"
    rules = dict.fromkeys(step.rule for _, route in plan.candidates for step in route if step.rule is not None)
    refusals = (shortcut.known_refusal() for rule in rules for shortcut in rule.shortcuts)
    yield from (f"{refusal.subject} is off: {refusal.reason}" for refusal in dict.fromkeys(refusals) if refusal)


def _uses_and_reasons(plan: Plan, job: Job) -> dict[Step, tuple[int, str | None]]:
    """For each step, how many candidates use it, and why its rule declines, if it does."""
    counts = Counter(step for _, route in plan.candidates for step in route)
    # Only first steps meet data that is known before anything is fitted.
    first = {(route[0].rule, route[0].slot): route[0] for _, route in plan.candidates}
    data_reasons = {key: _why_data_declined(step, job) for key, step in first.items()}
    return {
        step: (n, step.declined.reason if step.declined else data_reasons.get((step.rule, step.slot)))
        for step, n in counts.items()
    }


def _why_data_declined(step: Step, job: Job) -> str | None:
    try:
        if step.rule is not None:
            step.rule.check_data(job.X, job.y, fit_params_of(step.slot, job.fit_params))
    except Exception as error:
        return Refusal.of(step.name, error).reason
    return None


def _label(step: Step) -> str:
    return f"{step.path.removesuffix('__')} ({step.name})" if step.path else step.name
