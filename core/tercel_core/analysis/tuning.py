"""Asks Optuna what to try, what to end and what mattered. Each study is rebuilt from the record."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances
from optuna.samplers import BaseSampler, RandomSampler, TPESampler
from optuna.trial import TrialState, create_trial

from tercel_core.spec.sweep import Dimension

# Trials are dear, so the sampler and the pruner learn from fewer than Optuna's usual ten and five.
RANDOM_TRIALS, TRIALS_BEFORE_PRUNING = 4, 2
FEWEST_FOR_IMPORTANCE, DRAWS = 4, 30
Params = dict[str, Any]

optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore", category=optuna.exceptions.ExperimentalWarning)
warnings.filterwarnings("ignore", "Target and region quantiles")  # Equal scores, as on easy data.


@dataclass(frozen=True)
class Tried:
    """Higher values are better."""

    params: Params
    value: float | None = None
    # The best value so far, at each of the marks that the trial has passed.
    curve: Mapping[int, float] = field(default_factory=dict)
    is_running: bool = False


class Tuner:
    def __init__(self, space: Mapping[str, Dimension], tried: Sequence[Tried]) -> None:
        self._space, self._tried = space, tried
        self._distributions = {name: _distribution(each) for name, each in space.items()}

    def suggest(self, is_random: bool, seed: int) -> Params | None:
        """None if nothing is left that has not been tried."""
        for draw in range(DRAWS):
            own_seed = (seed + 7919 * len(self._tried) + 104_729 * draw) % 2**32
            sampler: BaseSampler = RandomSampler(own_seed)
            if not (is_random or draw):
                sampler = TPESampler(
                    n_startup_trials=RANDOM_TRIALS, seed=own_seed, constant_liar=True
                )
            drawn = self._study(sampler).ask(self._distributions).params
            params = {name: self._decoded(name, value) for name, value in drawn.items()}
            if all(params != each.params for each in self._tried):
                return params
        return None

    def is_behind(self, curve: Mapping[int, float]) -> bool:
        trial = self._study().ask()
        for mark, value in sorted(curve.items()):
            trial.report(value, mark)
        return bool(trial.should_prune())

    def importance(self) -> dict[str, float]:
        known = [each for each in self._tried if each.value is not None and self._encoded(each)]
        if len(known) < FEWEST_FOR_IMPORTANCE or len({each.value for each in known}) < 2:
            return {}
        # The best third against all, as the best tenth of a few trials would be a single one.
        evaluator = PedAnovaImportanceEvaluator(target_quantile=1 / 3)
        found = get_param_importances(Tuner(self._space, known)._study(), evaluator=evaluator)
        return {name: round(float(share), 3) for name, share in found.items()}

    def _study(self, sampler: BaseSampler | None = None) -> optuna.Study:
        pruner = optuna.pruners.MedianPruner(n_startup_trials=TRIALS_BEFORE_PRUNING)
        study = optuna.create_study(direction="maximize", sampler=sampler, pruner=pruner)
        for each in self._tried:
            params, state = self._encoded(each), TrialState.PRUNED
            if each.is_running or each.value is not None:
                state = TrialState.RUNNING if each.is_running else TrialState.COMPLETE
            trial = create_trial(
                state=state,
                value=None if each.is_running else each.value,
                params=params,
                distributions={name: self._distributions[name] for name in params},
                intermediate_values=dict(each.curve),
            )
            study.add_trial(trial)
        return study

    def _encoded(self, tried: Tried) -> Params:
        """Choices go by their place, as they may be lists. Nothing, if one is outside the space."""
        found = {}
        for name, dimension in self._space.items():
            value, (low, *_, high) = tried.params.get(name), dimension.extremes * 2
            if dimension.choices and value in dimension.choices:
                found[name] = dimension.choices.index(value)
            elif not dimension.choices and value is not None and low <= value <= high:
                found[name] = value
        return found if len(found) == len(self._space) else {}

    def _decoded(self, name: str, value: Any) -> Any:
        if choices := self._space[name].choices:
            return choices[value]
        low, high = self._space[name].extremes
        return min(max(float(f"{value:.3g}"), low), high) if isinstance(value, float) else value


def _distribution(dimension: Dimension) -> BaseDistribution:
    if dimension.choices:
        return CategoricalDistribution(range(len(dimension.choices)))
    low, high = dimension.extremes
    is_whole = isinstance(low, int) and isinstance(high, int)
    return (IntDistribution if is_whole else FloatDistribution)(low, high, log=dimension.log)
