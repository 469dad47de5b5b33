"""Time to a validation score, as the median over seeds."""

import math
from dataclasses import replace
from statistics import median

from benchmarks import common
from benchmarks.speed.race import jobs
from benchmarks.speed.race.loops import Plan, Trace, in_own_process, lightning, plain
from benchmarks.speed.race.problems import Problem, script_for
from tercel_core.engine.precision import choose_device, resolve_precision

NAMES = {"plain": "Plain loop", "lightning": "Lightning", "tercel": "Tercel"}


def race(problem: Problem, seeds: range) -> tuple[str, dict[str, bool]]:
    """A table, and whether the goals are met."""
    with common.scratch() as scratch:
        spec = {"dataset": {"path": str(problem.data(scratch))}, **problem.fields}
        script = script_for(spec, problem.script, scratch)
        plan, first = _best_rate(problem, script)
        runs = {"plain": [first] + [_run(plain, script, replace(plan, seed=s)) for s in seeds[1:]]}
        target = problem.target or median(trace.best for trace in runs["plain"])
        plans = [replace(plan, seed=seed, target=target) for seed in seeds]
        # In fp32 Lightning does the plain loop's arithmetic, which is not worth hours to repeat.
        if "lightning" in problem.goals or resolve_precision("auto", choose_device(None)) != "fp32":
            runs["lightning"] = [_run(lightning, script, each) for each in plans]
        runs["tercel"] = [_noted("tercel", p, jobs.posted(spec, problem.metric, p)) for p in plans]

    ours = median(trace.reaches(target) for trace in runs["tercel"])
    sooner = {
        name: median(_time(t, target) for t in runs[name]) / ours
        for name in runs
        if name != "tercel"
    }
    rates = ", ".join(f"{rate:g}" for rate in sorted(problem.rates))
    lines = [
        f"{problem.title}, to a validation {problem.metric} of {target:.4f}. The baselines' "
        f"schedule has {problem.epochs} epochs, at a learning rate of {plan.rate:g} "
        f"(the best of {rates}).\n",
        "| | Seconds to the target, for each seed | Tercel is sooner by | Peak memory, GB |",
        "|---|---|---|---|",
    ]
    for name, traces in runs.items():
        cells = ", ".join(_cell(trace, target) for trace in traces)
        ratio = f"**{sooner[name]:.1f} times**" if name in sooner else ""
        lines.append(
            f"| {NAMES[name]} | {cells} | {ratio} | {max(t.peak_gb for t in traces):.1f} |"
        )
    claim = "{}: {:.1f} times sooner than {}"
    goals = problem.goals.items()
    return "\n".join(lines), {
        claim.format(problem.title, sooner[n], n): sooner[n] >= g for n, g in goals
    }


def _best_rate(problem: Problem, script) -> tuple[Plan, Trace]:
    """With a fixed target, a rate is given up once it is slower than the best so far."""
    tried, limit = [], math.inf
    for rate in problem.rates:
        plan = Plan(rate, 0, problem.epochs, problem.target or math.inf)
        trace = _run(plain, script, replace(plan, seconds=limit))
        limit = min(limit, reached := trace.reaches(plan.target))
        tried.append(((reached, -trace.best if trace.validations else 0), plan, trace))
    return min(tried, key=lambda entry: entry[0])[1:]


def _run(loop, script, plan: Plan) -> Trace:
    return _noted(loop.__name__, plan, in_own_process(loop, script, plan))


def _noted(name: str, plan: Plan, trace: Trace) -> Trace:
    scores = ", ".join(f"{score:.4f} at {at:.0f} s" for at, score in trace.validations)
    print(
        f"  {name}, seed {plan.seed}{f' at {plan.rate:g}' * (name != 'tercel')}: {scores}",
        flush=True,
    )
    return trace


def _time(trace: Trace, target: float) -> float:
    """A baseline that never gets there is charged only its run, which flatters it."""
    return min(trace.reaches(target), trace.validations[-1][0])


def _cell(trace: Trace, target: float) -> str:
    if (seconds := trace.reaches(target)) < math.inf:
        return f"{seconds:.0f}"
    return f"{trace.validations[-1][0]:.0f} (reached only {trace.best:.4f})"
