"""Our figures against scikit-learn's and pycocotools', on seeded random cases."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn import metrics

from fieldzoo.datamodules.items import Item
from fieldzoo.evaluation.classification import THRESHOLDS, ClassOutcome
from fieldzoo.evaluation.detection import DetectionOutcome
from fieldzoo.runtime.metadata import ModelInfo

SEEDS = st.integers(0, 10_000)


def items(count):
    return [Item(Path(), digest=f"{number:05d}") for number in range(count)]


def class_outcome(scores, truth, multilabel=True):
    info = ModelInfo("sound", "", [f"c{kind}" for kind in range(truth.shape[1])], multilabel=multilabel)
    return ClassOutcome(info, items(len(truth)), scores, truth)


def random_scores(seed):
    """Every class is present and absent somewhere. Scores are rounded, so that there are ties."""
    rng = np.random.default_rng(seed)
    truth = rng.random((rng.integers(12, 60), rng.integers(1, 5))) < rng.uniform(0.1, 0.6)
    truth[0], truth[1] = True, False
    scores = 1 / (1 + np.exp(-rng.normal(2 * truth - 1, 1.5)))
    return scores.round(rng.integers(1, 4)).astype(np.float32), truth


@given(SEEDS)
def test_ap_auc_and_f1_match_scikit_learn(seed):
    scores, truth = random_scores(seed)
    outcome = class_outcome(scores, truth)
    details = outcome.details([0.4567] * truth.shape[1])
    columns = list(zip(truth.T, scores.T, strict=True))
    precisions = [metrics.average_precision_score(*column) for column in columns]
    assert outcome.value == pytest.approx(np.mean(precisions), abs=1e-5)
    assert details["macro_auc"] == pytest.approx(np.mean([metrics.roc_auc_score(*c) for c in columns]), abs=1e-5)
    for figures, ap, (present, score) in zip(details["classes"].values(), precisions, columns, strict=True):
        expected = metrics.precision_recall_fscore_support(present, score >= 0.4567, average="binary", zero_division=0)
        actual = [figures["precision"] or 0, figures["recall"], figures["f1"], figures["ap"]]
        assert actual == pytest.approx([*expected[:3], ap], abs=1e-5)


@given(SEEDS)
def test_a_threshold_has_the_best_f1_that_scikit_learn_finds(seed):
    scores, truth = random_scores(seed)
    for threshold, present, score in zip(
        class_outcome(scores, truth).choose_thresholds(), truth.T, scores.T, strict=True
    ):
        precision, recall, edges = metrics.precision_recall_curve(present, score)
        f1 = 2 * precision * recall / (precision + recall).clip(1e-9)
        best = f1[np.searchsorted(edges, THRESHOLDS)].max()
        assert (threshold is None) == (present.sum() < 5 or best == 0)
        if threshold is not None:
            assert metrics.f1_score(present, score >= np.float64(threshold)) == pytest.approx(best)


@given(SEEDS)
def test_accuracy_and_confusion_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    true = rng.integers(4, size=30)
    scores = rng.random((30, 4)) + 0.4 * np.eye(4)[true]
    outcome, said = class_outcome(scores, np.eye(4)[true], multilabel=False), scores.argmax(axis=1)
    assert outcome.value == pytest.approx(metrics.accuracy_score(true, said))
    assert outcome.details([0] * 4)["confusion"] == metrics.confusion_matrix(true, said, labels=range(4)).tolist()


def random_boxes(rng, count):
    corners = rng.uniform(0, 60, (count, 2))
    return np.column_stack([rng.integers(3, size=count), corners, corners + rng.uniform(10, 40, (count, 2))])


def coco_figures(truths, founds):
    def dataset(annotations):
        coco = COCO()
        coco.dataset = {
            "images": [{"id": image} for image in range(len(truths))],
            "categories": [{"id": kind} for kind in range(3)],
            "annotations": [annotation | {"id": number} for number, annotation in enumerate(annotations, 1)],
        }
        coco.createIndex()
        return coco

    def annotation(image, kind, x1, y1, x2, y2):
        box = [x1, y1, x2 - x1, y2 - y1]
        return {"image_id": image, "category_id": int(kind), "bbox": box, "area": box[2] * box[3], "iscrowd": 0}

    labelled = [annotation(image, *row) for image, truth in enumerate(truths) for row in truth]
    detected = [
        annotation(image, row[0], *row[2:]) | {"score": row[1]} for image, found in enumerate(founds) for row in found
    ]
    scorer = COCOeval(dataset(labelled), dataset(detected), "bbox")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    return scorer.stats[:2]


@pytest.mark.parametrize("seed", range(12))
def test_box_ap_matches_pycocotools(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    truths, founds = [random_boxes(rng, rng.integers(image == 0, 6)) for image in range(8)], []
    for truth in truths:
        near = np.repeat(truth, rng.integers(3, size=len(truth)), axis=0)  # missed, found, or found twice
        near[:, 1:] += rng.normal(0, 1.5, (len(near), 4))
        boxes = rng.permutation(np.vstack([near, random_boxes(rng, rng.integers(3))]))
        founds.append(np.insert(boxes, 1, np.sort(rng.random(len(boxes)))[::-1], axis=1))
    pictures, answers = items(8), iter(founds)
    for picture in pictures:
        picture.size = (96, 96)
    model = SimpleNamespace(labels=["a", "b", "c"], info=None)
    monkeypatch.setattr("fieldzoo.runtime.images.detection.DetectionAnalysis.detect", lambda *_: next(answers))
    data = SimpleNamespace(
        side=96,
        truth=lambda picture, difficult=False: truths[pictures.index(picture)][: 0 if difficult else None],
        pixels=lambda _: np.zeros((96, 96, 3), np.uint8),
    )
    outcome = DetectionOutcome(model, data, pictures)
    actual = outcome.value, outcome.details([0.5] * 3)["ap50"]
    assert actual == pytest.approx(coco_figures(truths, founds), abs=1e-5)


def simulated(rng, counts, separation):
    """One class in each example. Classes differ in how well they are told apart."""
    truth = np.eye(len(counts), dtype=bool)[np.repeat(np.arange(len(counts)), counts)]
    return (1 / (1 + np.exp(3 - rng.normal(size=truth.shape) - separation * truth))).astype(np.float32), truth


@pytest.mark.parametrize(("skill", "widest"), [(1.5, 0.6), (3.5, 0.45)])
def test_the_interval_holds_its_estimate_and_covers_the_truth_with_rare_classes(skill, widest):
    rng = np.random.default_rng(0)
    counts, separation = rng.choice([1, 1, 2, 2, 3, 8], 30), rng.normal(skill, 0.5, 30)
    truth, covered = class_outcome(*simulated(rng, 200 * counts, separation)).value, []
    for _ in range(40):
        outcome = class_outcome(*simulated(rng, counts, separation))
        outcome.resamples = 60
        low, high = outcome.interval()
        assert low <= outcome.value <= high < low + widest
        covered.append(low <= truth <= high)
    assert np.mean(covered) >= 0.95


def test_a_perfect_score_on_few_examples_is_not_certain():
    low, high = class_outcome(truth := np.eye(2)[[0, 1] * 5], truth, multilabel=False).interval()
    assert high == 1 and low == pytest.approx(0.025 ** (1 / 10), abs=0.07)  # as Clopper and Pearson have it


def test_what_has_no_examples_is_unmeasured():
    truth = np.eye(3)[[0, 1] * 4]
    summary = class_outcome(0.1 + 0.8 * truth, truth).summary([0.5] * 3)
    assert (summary["macro_ap"], summary["unmeasured"], summary["classes"]["c2"]["ap"]) == (1, ["c2"], None)
    for few in (np.zeros((8, 3)), truth[:1]):
        summary = class_outcome(0.1 + 0.8 * few, few).summary([0.5] * 3)
        assert summary["macro_ap"] is None and summary["interval"] is None
