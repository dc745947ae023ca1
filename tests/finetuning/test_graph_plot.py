import copy

import pytest
import torch
from matplotlib.image import imread

from graphpool import GraphPlotCallback, GraphpoolError
from tests import tiny
from tests.modeling import reference
from tests.workflows import stock

TEXT = "the blue river and a stone window"


def test_each_epoch_is_drawn_with_its_density_and_training_is_unchanged(tmp_path):
    model, callback = tiny.model("vispool", dropout=0.1), GraphPlotCallback(tiny.tokenizer(), TEXT)
    unwatched = copy.deepcopy(model)
    stock.trainer(unwatched, tmp_path, num_train_epochs=2).train()
    trainer = stock.trainer(model, tmp_path, num_train_epochs=2)
    trainer.add_callback(callback)
    trainer.train()

    assert sorted(path.name for path in (tmp_path / "graphs").iterdir()) == [f"epoch-{n}.png" for n in range(3)]
    assert imread(tmp_path / "graphs" / "epoch-2.png").std() > 0
    vectors = model.eval().model(**tiny.tokenizer()(TEXT, return_tensors="pt")).last_hidden_state[0]
    assert callback.densities[2] == int(reference.visibility(vectors).sum()) / 36
    torch.testing.assert_close(model.state_dict(), unwatched.state_dict(), rtol=0, atol=0)


def test_hipool_is_pointed_to_explain(tmp_path):
    trainer = stock.trainer(tiny.model("hipool"), tmp_path)
    trainer.add_callback(GraphPlotCallback(tiny.tokenizer(), TEXT))
    with pytest.raises(GraphpoolError, match="explain"):
        trainer.train()
