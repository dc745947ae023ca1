"""Prints the public interface of the graphpool that is on the path. interface-COMMIT.json is that of a release."""

import dataclasses
import inspect
import itertools
import json
import tempfile
import tomllib
from pathlib import Path

import typer
from typer.testing import CliRunner

import graphpool
from graphpool_cli.main import app


def parameters(function):
    """Each argument's position, if it may be given by one, and its default."""
    return {
        name: {"position": None if one.kind == one.KEYWORD_ONLY else index, "default": repr(one.default)}
        for index, (name, one) in enumerate(inspect.signature(function).parameters.items())
        if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)
    }


def describe_name(value):
    if hasattr(value, "graph_options"):
        return {
            field.name: repr(field.default)
            for field in dataclasses.fields(value)
            if field.name in value.graph_options()
        }
    if not inspect.isclass(value):
        return parameters(value) if inspect.isfunction(value) else {}
    methods = ("__init__", "forward", "from_encoder_pretrained", "encode_chunks")
    if value.__name__ in ("Predictor", "TextClassifier", "TextRegressor"):
        methods = ["__init__", *(name for name in dir(value) if is_ours(name, getattr(value, name)))]
    return {name: parameters(getattr(value, name)) for name in methods if inspect.isroutine(getattr(value, name, None))}


def is_ours(name, method):
    return name[0] != "_" and getattr(method, "__module__", "").startswith("graphpool")


def describe_command(command):
    flags = {
        flag: {"is_switch": one.is_flag}
        for one in command.params
        for flag in one.opts + one.secondary_opts
        if flag[0] == "-"
    }
    return flags | {"arguments": [one.name for one in command.params if one.opts[0][0] != "-"]}


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def fields(value):
    """The keys of a result, at every depth, with the kind of each value."""
    if isinstance(value, dict):
        return {key: fields(item) for key, item in value.items()}
    if isinstance(value, list):
        return {"last item": fields(value[-1])} if value and isinstance(value[-1], dict) else "list"
    return "text" if isinstance(value, str) else "number or none"


def describe_results(folder):
    encoder = Path(__file__).parent / "format-1" / "encoder"
    labels = {"single": ["a", "b"], "multi": [["a"], ["a", "b"], []], "regression": [0.5, 1.5, 2.25]}
    results = {}
    for name, values in labels.items():
        data, model = folder / f"{name}.jsonl", folder / name
        rows = [{"id": row, "text": "blue river " * (row + 1), "label": values[row % len(values)]} for row in range(20)]
        data.write_text("\n".join(map(json.dumps, rows)))
        training = [data, "--encoder", encoder, "--model=hipool", "--set=chunk_length=32"]
        found = {"train": run("train", *training, "-o", model), "training.json": (model / "training.json").read_text()}
        found |= {command: run(command, model, data).splitlines()[0] for command in ("predict", "evaluate", "explain")}
        if name == "single":
            found["tune"] = run("tune", *training, "-o", folder / "tune", "--trials=1", "--epochs=1")
            run("compare", *training, "-o", folder / "compare", "--trials=1", "--seeds=1", "--epochs=1")
            found |= {file: (folder / file).read_text() for file in ("tune/trials.json", "compare/comparison.json")}
        results[name] = {key: json.loads(text) for key, text in found.items()}
        if name == "multi":
            # Its keys are the labels that the model happens to predict, which are no part of the interface.
            explained = results[name]["explain"]
            explained["spans_by_label"] = dict.fromkeys("ab", next(iter(explained["spans_by_label"].values())))
        # These two repeat the settings, which are the recipe's.
        for result in results[name].values():
            result |= {key: {} for key in ("identity", "settings") if key in result}
        # Later columns may follow the released ones.
        header = run("predict", model, data, "--format=csv").splitlines()[0]
        results[name]["csv"] = dict.fromkeys(itertools.accumulate(header.split(","), "{},{}".format), "")
    explanation = graphpool.explain(folder / "single", "blue")
    results["Explanation"] = dict.fromkeys((name for name in dir(explanation) if name[0] != "_"), "")
    results["Span"] = dict.fromkeys([" ".join(explanation.spans[0]._fields[:4])], "")
    return fields(results)


def describe_python_results(folder):
    """Of the calls that take the data and the models which `describe_results` left in the folder."""
    data, predictor = folder / "single.jsonl", graphpool.Predictor.from_pretrained(folder / "single")
    options = {"encoder": Path(__file__).parent / "format-1" / "encoder", "model": "hipool", "chunk_length": 32}
    records, scores = predictor.predict(data, evidence=1, top_k=1, min_accuracy=0.5), predictor.evaluate(data)
    predictor.evaluate(data, errors=folder / "errors.jsonl")
    predictor.export(folder / "exported")
    results = {
        "dry run": graphpool.train(data, dry_run=True, **options),
        "predict": records[0] | {"scores": {}, "evidence": {}, "unreadable": records.unreadable},
        "predict fast": predictor.predict(data, fast=True, keep_columns="text")[0],
        "evaluation": dict.fromkeys(name for name in dir(scores.evaluation) if name in ("predictions", "references")),
        "errors": json.loads((folder / "errors.jsonl").read_text().splitlines()[0]),
        "embed": json.loads(run("embed", folder / "single", data).splitlines()[0]),
        "audit": graphpool.audit(data, **options)[0],
        "labels.json": json.loads((folder / "exported" / "labels.json").read_text()),
    }
    return fields(results)


def describe(folder):
    names = {name: getattr(graphpool, name) for name in graphpool.__all__}
    names |= {name: getattr(graphpool.estimators, name) for name in graphpool.estimators.__all__}
    return {
        "names": {name: describe_name(value) for name, value in names.items()},
        "commands": {name: describe_command(one) for name, one in typer.main.get_command(app).commands.items()},
        "recipes": dict.fromkeys(run("recipes").split(), ""),
        "default recipes": {
            name: tomllib.loads(run("recipes", name)) | {"description": ""} for name in ("hipool", "vispool", "plain")
        },
        "results": describe_results(folder),
        "python results": describe_python_results(folder),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print(json.dumps(describe(Path(name)), indent=1))
