"""Reading a dataset from the Hub contacts nothing else."""

import contextlib
from unittest.mock import Mock

import datasets
import pytest

from graphpool import GraphpoolError, load_data


@pytest.mark.parametrize("error", [None, ValueError("Config name is missing"), OSError("no network")])
def test_no_download_is_counted_and_the_users_setting_stays(error, monkeypatch):
    session, calls = Mock(), []
    monkeypatch.setattr(datasets.load, "get_session", lambda: session)
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", False)

    def config_names(name):
        calls.append(name)
        datasets.load.increase_load_count(name)
        return ["first", "second"]

    def load_dataset(name, subset):
        config_names(name)
        if error:
            raise error
        return datasets.Dataset.from_dict({"text": ["one", "two"]})

    monkeypatch.setattr(datasets, "load_dataset", load_dataset)
    monkeypatch.setattr(datasets, "get_dataset_config_names", config_names)
    with pytest.raises(GraphpoolError) if error else contextlib.nullcontext():
        load_data("owner/reviews")
    assert len(calls) == (2 if isinstance(error, ValueError) else 1)
    session.head.assert_not_called()

    # The user's own calls still count theirs.
    datasets.load.increase_load_count("owner/reviews")
    session.head.assert_called_once()
