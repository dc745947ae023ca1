"""Pages of answers that are written down here, so that no model has to give them."""

import numpy as np
import torch

from graphpool import Explanation, Span
from graphpool.data.loading import read_evaluation_data
from graphpool.evaluation.scoring import Evaluation
from graphpool.explanations.evidence import Picture
from graphpool.pages.report_page import ReportSubject, render_report
from graphpool.readers.table import ReadOptions
from graphpool.task import MULTI_LABEL, REGRESSION, SINGLE_LABEL, Task

ARABIC_AFTER_LATIN = "Subject: order\nمرحبا ABC بالعالم"  # noqa: RUF001


def evaluation(true, said, labels=(), texts=None):
    """`true` and `said` hold a label, a list of labels or a number for each text."""
    if not labels:
        problem_type, predictions = REGRESSION, np.array(said)
        logits = predictions[:, None]
    elif isinstance(said[0], list):
        problem_type, predictions = MULTI_LABEL, np.array([[int(one in given) for one in labels] for given in said])
        logits = 4 * predictions - 2
    else:
        problem_type, predictions = SINGLE_LABEL, np.array([labels.index(one) for one in said])
        logits = 4 * np.eye(len(labels))[predictions]
    texts = texts or [f"text {n}" for n in range(len(true))]
    rows = [{"text": text, "label": label} for text, label in zip(texts, true, strict=True)]
    data = read_evaluation_data(rows, ReadOptions(), Task(problem_type, tuple(labels), False))
    return Evaluation(
        data, predictions, data.references("test"), torch.tensor(logits).float(), "test", np.arange(len(rows))
    )


def report(*answers, **options):
    return render_report(evaluation(*answers, **options), {}, ReportSubject())


def explanation(sentences, scores_by_label):
    """A multi-label explanation of the sentences, each on its own line, in which every label is predicted."""
    text = "\n".join(sentences)
    spans = {
        label: [
            Span(text.index(one), text.index(one) + len(one), score)
            for one, score in zip(sentences, scores, strict=True)
        ]
        for label, scores in scores_by_label.items()
    }
    first = next(iter(spans))
    prediction = {"labels": list(spans), "scores": dict.fromkeys(spans, 0.9)}
    picture = Picture(chunk_scores=scores_by_label[first])
    return Explanation(text, None, prediction, first, spans[first], picture, spans_by_label=spans)


def cells(page, table):
    return [row.split("\t") for row in page.locator(f"#{table} tr:has(td)").all_inner_texts()]


def left_edges(element, words):
    """Returns where on the screen each word of an element's text starts."""
    script = """(element, words) => words.map(word => {
        const nodes = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
        while (nodes.nextNode() && !nodes.currentNode.data.includes(word));
        const range = new Range();
        range.setStart(nodes.currentNode, nodes.currentNode.data.indexOf(word));
        range.setEnd(nodes.currentNode, range.startOffset + word.length);
        return range.getBoundingClientRect().left;
    })"""
    return element.evaluate(script, words)
