"""A whole run. It trains once and, where that helps, again: on unlabelled texts, and on the validation rows."""

from collections.abc import Callable
from dataclasses import replace

from textcls_kit.api import Model
from textcls_kit.console import note, quiet
from textcls_kit.model.approach import Approach
from textcls_kit.model.targets import as_targets
from textcls_kit.training.job import Job, prepare
from textcls_kit.training.options import RunOptions
from textcls_kit.training.self_training import self_train
from textcls_kit.training.summary import deliver
from textcls_kit.training.trained import Trained


def train[Requested: RunOptions](
    config: Requested, approach: Approach, train_once: Callable[[Job[Requested]], Trained]
) -> Model:
    """Read the data, call `train_once` for each stage, save the model, and score it on the test rows."""
    job = prepare(config, approach)
    try:
        trained = train_once(replace(job) if job.unlabelled or job.refit else job)
        again, job.checkpoint = trained.again or train_once, {}
        if job.unlabelled:
            trained = self_train(trained, job, again)
        if job.refit:
            trained = refit(trained, job, again)
        return deliver(trained, job)
    finally:
        job.folder.close()


def refit(scored: Trained, job: Job, again: Callable[[Job], Trained]) -> Trained:
    """Train anew, with the validation rows too. No unseen row is left, so the new model takes its score, its
    calibration and its stopping point from the one before."""
    val, data = job.splits.val, scored.data
    note(f"refit: training again, with the {len(val):,} validation rows too (--no-refit skips this)")
    data = data.plus(val.texts, as_targets(val.labels, data.labels, data.multi_label))
    with quiet():
        return again(job.later(data, scored.model.trained_on.including(val.hashes), scored))
