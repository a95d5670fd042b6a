"""The networks that correct the hardware models, and their training. lib/Search/Cost.cpp evaluates them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from timings import Floats, Timings

# Small networks from different starts agree near the data. The worst of their guesses counts.
MEMBERS, UNITS = 4, 20
# The outputs are the logarithms of a factor on the modelled time, and of the burden. These bound them.
BOUNDS = np.array([0.9, 4.0], np.float32)
STEPS, LEARNING_RATE = 250, 0.02
DECAY = 0.008
# Errors in log time count by their square up to here, and then by their size.
HUBER = 0.05
# A schedule this much slower than its sweep's best, in log time, counts half.
FAST_END = 0.25
# An error that a whole sweep shares can't change its order, and counts this much.
LEVEL_WEIGHT = 0.07
# The loss includes the regret of picking a schedule by its predicted log time, blurred by TEMPERATURE.
REGRET_WEIGHT, TEMPERATURE = 0.7, 0.06
BURDEN_WEIGHT = 0.05
# The compiler changes, so each newer sweep of its problem leaves a sweep this much of its weight.
AGEING = 0.5


@dataclass
class Network:
    """Takes terms as they are, and clamps them to [least, most]."""

    least: Floats
    most: Floats
    weights: Floats
    biases: Floats
    output_weights: Floats
    output_biases: Floats

    def factors(self, terms: Floats) -> Floats:
        """Gives a column of factors on the time, and one of burdens."""
        units = np.maximum(np.clip(terms, self.least, self.most) @ self.weights + self.biases, 0)
        shares = zip(np.hsplit(units, MEMBERS), np.vsplit(self.output_weights, MEMBERS), strict=True)
        sums = np.stack([own @ weights for own, weights in shares], axis=1) + self.output_biases
        return np.asarray(np.exp(BOUNDS * np.tanh(sums.max(axis=1) / BOUNDS)))


class Learner:
    """One member of one model's network, over standardised terms, with Adam's state."""

    def __init__(self, inputs: Floats, random: np.random.Generator) -> None:
        self.inputs = inputs
        count = inputs.shape[1]
        starts = [
            random.normal(0, 0.5 / np.sqrt(count), (count, UNITS)),
            np.zeros(UNITS),
            np.zeros((UNITS, 2)),
            [0, -2],
        ]
        self.parameters = [np.array(start, np.float32) for start in starts]
        self.means = [np.zeros_like(parameter) for parameter in self.parameters]
        self.squares = [np.zeros_like(parameter) for parameter in self.parameters]

    def forward(self) -> Floats:
        weights, biases, output_weights, output_biases = self.parameters
        self.units = np.maximum(self.inputs @ weights + biases, 0)
        self.squashed = np.tanh((self.units @ output_weights + output_biases) / BOUNDS)
        return np.asarray(np.exp(BOUNDS * self.squashed))

    def learn(self, by_log_factors: Floats, step: int) -> None:
        """Takes the loss's gradient by the logarithms of what `forward` last gave."""
        weights, _, output_weights, _ = self.parameters
        by_sums = by_log_factors * (1 - self.squashed**2)
        by_units = (by_sums @ output_weights.T) * (self.units > 0)
        gradients = [
            self.inputs.T @ by_units + DECAY * weights,
            by_units.sum(axis=0),
            self.units.T @ by_sums + DECAY * output_weights,
            by_sums.sum(axis=0),
        ]
        rate = LEARNING_RATE * min(step / 20, 1) * (1 - step / (STEPS + 1))
        for parameter, gradient, mean, square in zip(self.parameters, gradients, self.means, self.squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            parameter -= rate * mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.99**step)) + 1e-8)


class Loss:
    """Cares about the order within each sweep, and most about its fast end."""

    def __init__(self, timings: Timings, included: NDArray[np.bool_]) -> None:
        self.sweep = timings.sweep
        self.starts = np.array([span.start for span in timings.spans()])
        self.log_times = np.log(timings.microseconds)
        self.burdens = timings.burden
        self.regrets = self.log_times - self.least(self.log_times)
        closeness = 1 / (1 + (self.regrets / FAST_END) ** 2) + 0.1
        self.shares = closeness / self.sum(closeness)
        weights = included * AGEING ** np.array([age for _, _, age in timings.sweeps])
        self.weights = (weights / weights.sum())[self.sweep].astype(np.float32)
        self.sizes = self.sum(np.ones_like(self.shares))

    def sum(self, values: Floats) -> Floats:
        return np.asarray(np.add.reduceat(values, self.starts)[self.sweep])

    def least(self, values: Floats) -> Floats:
        return np.asarray(np.minimum.reduceat(values, self.starts)[self.sweep])

    def by_log_time(self, times: Floats) -> Floats:
        logs = np.log(times)
        errors = logs - self.log_times
        level = self.sum(self.shares * errors)
        slopes = np.clip((errors - level) / HUBER, -1, 1)
        slopes += LEVEL_WEIGHT * np.clip(level / HUBER, -1, 1) - self.sum(self.shares * slopes)
        picks = np.exp((self.least(logs) - logs) / TEMPERATURE)
        picks /= self.sum(picks)
        regret = picks * (self.sum(picks * self.regrets) - self.regrets) / TEMPERATURE
        return np.asarray(self.weights * (self.shares * slopes + REGRET_WEIGHT * regret))

    def by_log_burden(self, burdens: Floats) -> Floats:
        """Poisson's loss, whose optimum is the mean: a small risk of a long wait must show."""
        return np.asarray(BURDEN_WEIGHT * self.weights / self.sizes * 4 * (burdens - self.burdens))


def train_member(timings: Timings, inputs: dict[str, Floats], loss: Loss, seed: int) -> dict[str, Learner]:
    random = np.random.default_rng(seed)
    learners = {model: Learner(own, random) for model, own in inputs.items()}
    for step in range(1, STEPS + 1):
        factors = {model: learner.forward() for model, learner in learners.items()}
        times = {model: own.modelled * factors[model][:, 0] for model, own in timings.launches.items()}
        burdens = {model: own[:, 1] for model, own in factors.items()}
        time, burden = timings.total(times), timings.total(burdens)
        by_time, by_burden = loss.by_log_time(time) / time, loss.by_log_burden(burden) / burden
        for model, learner in learners.items():
            of = timings.launches[model].schedule
            learner.learn(np.stack([by_time[of] * times[model], by_burden[of] * burdens[model]], axis=1), step)
    return learners


def train(timings: Timings, included: NDArray[np.bool_]) -> dict[str, Network]:
    """Fits a network for each model to the sweeps that are `included`."""
    seen = {model: own.terms[included[timings.sweep[own.schedule]]] for model, own in timings.launches.items()}
    centers = {model: terms.mean(axis=0) for model, terms in seen.items()}
    # A term that hardly varies must not be blown up.
    scales = {model: np.maximum(terms.std(axis=0), 0.2) for model, terms in seen.items()}
    inputs = {model: (own.terms - centers[model]) / scales[model] for model, own in timings.launches.items()}
    loss = Loss(timings, included)
    members = [train_member(timings, inputs, loss, seed) for seed in range(MEMBERS)]

    def merge(model: str) -> Network:
        weights, biases, output_weights, output_biases = zip(*(own[model].parameters for own in members), strict=True)
        scaled = np.hstack(weights) / scales[model][:, None]
        return Network(
            seen[model].min(axis=0),
            seen[model].max(axis=0),
            scaled,
            np.hstack(biases) - centers[model] @ scaled,
            np.vstack(output_weights),
            np.vstack(output_biases),
        )

    return {model: merge(model) for model in timings.launches}


def predict(timings: Timings, networks: dict[str, Network]) -> Floats:
    return timings.total(
        {model: own.modelled * networks[model].factors(own.terms)[:, 0] for model, own in timings.launches.items()}
    )
