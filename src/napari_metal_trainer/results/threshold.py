"""Saves the user's own probability threshold, and the scores that go with it."""

from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.model.card import THRESHOLDS_FILE
from napari_metal_trainer.core.run.folder import RunFolder
from napari_metal_trainer.results.held_out import HeldOut
from napari_metal_trainer.results.segmentation_review import HIGHEST_THRESHOLD, SegmentationReview


def save_threshold(folder: RunFolder, probability: float) -> None:
    """For the holder of the run's lock."""
    record, review = folder.read_record(), SegmentationReview(HeldOut(folder))
    if not review.lowest_threshold <= probability <= HIGHEST_THRESHOLD:
        raise InputError(
            f"The threshold must be between {review.lowest_threshold:g} and "
            f"{HIGHEST_THRESHOLD:g} for this model, not {probability:g}."
        )
    old, tally = record.scores, review.tally(probability)
    assert old is not None and old.thresholds is not None
    suggested = old.suggested_prob or old.thresholds.prob
    thresholds = review.thresholds.replace(prob=probability)
    scores = old.replace(
        **vars(tally),
        f1=tally.f1,
        thresholds=thresholds,
        suggested_prob=None if probability == suggested else suggested,
    )
    message = record.message.replace(old.sentence, scores.sentence)
    thresholds.save(folder.model / THRESHOLDS_FILE)
    try:
        record.replace(scores=scores, message=message).save(folder.record_file)
    except BaseException:
        review.thresholds.save(folder.model / THRESHOLDS_FILE)
        raise
