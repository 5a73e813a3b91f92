"""The perceptron rule, on standardised inputs."""

from dataclasses import replace

import numpy as np

from . import extremes, linear
from .examples import Examples
from .objective import Objective
from .passes import Passes
from .task import Outcome, Progress, Task

DEFAULT_EPOCHS = 100
RUN = 16  # rows of a large table are shuffled in runs, since single ones would miss the cache
REMEDY = "Use sigmoid or softmax, or a network with hidden=(...)"


def learn(task: Task) -> Outcome:
    examples, outputs = task.examples.in_one_piece(by_rows=False), task.targets.outputs
    if (weights := examples.weights) is not None:
        weights = weights / weights[weights > 0].mean()
        examples = Examples(examples.inputs, examples.pieces, examples.targets, weights)
    # Centring must not fill in sparse rows.
    centred = task.spec.has_bias & (examples.offset != 0 if examples.is_sparse else np.True_)
    scaler = task.moments.scaler(centred, task.resolution).without_zeros()
    passes = Passes(examples, scaler, task.spec._replace(dtype=np.dtype(float)))
    if task.start:
        passes.parameters.load(scaler.standardised(task.first_layer()))
    run = RUN if examples.count >= 256 * RUN else 1
    firsts = np.arange(0, examples.count, run, dtype=np.int64)
    epochs, seen = task.epochs or DEFAULT_EPOCHS, task.with_state(None)
    average = np.zeros_like(passes.parameters.vector)
    for epoch in range(1, epochs + 1):
        wrong_weight, mistakes = passes.loops.correct(task.rng.permutation(firsts), run)
        task.progress.record(wrong_weight / examples.total_weight, epochs)
        if not mistakes:
            return Outcome([scaler.original(*passes.parameters.layers())], None, seen)
        # Where the weights never settle, their average is a better model than the last of them.
        average += (passes.parameters.vector - average) * (2 / (epoch + 1))
    trouble = (
        f"the perceptron still made mistakes in epoch {epochs}, so the classes may not be linearly "
        f"separable. Raise epochs, or leave it out to settle the question. {REMEDY}"
    )
    if task.epochs is None:
        # A narrow gap can take the rule millions of epochs. The likelihood finds any gap quickly.
        spec = task.spec._replace(link="softmax" if outputs > 1 else "sigmoid")
        fresh = replace(task, spec=spec, progress=Progress(False), start=[], history=None)
        extremes.refuse_extreme_cells(fresh, fresh.examples, extremes.LINEAR_GAP)
        objective = Objective(fresh, fresh.examples)
        outcome = linear.minimise(objective)
        if outcome.trouble == linear.SEPARABLE:
            task.progress.record(0.0)
            return Outcome([objective.scaler.original(outcome.parameters)], None, seen)
        trouble = (
            f"the classes are not linearly separable, so no perceptron is always right. {REMEDY}"
        )
    return Outcome([scaler.original(*passes.parameters.layers(average))], trouble, seen)
