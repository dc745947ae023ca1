"""The VISPool paper's Figure 2: how one text's graph changes in training."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase, TrainerCallback, TrainingArguments

from ..configuration.errors import GraphpoolError
from ..runtime.storage import whole_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class GraphPlotCallback(TrainerCallback):
    """Draws a text's visibility graph and adjacency matrix before training and after each epoch.

    The pictures are `epoch-N.png` in `folder`, by default `graphs` in the Trainer's output folder. `densities` holds,
    by epoch, the share of all pairs of tokens that are joined.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        text: str,
        text_pair: str | None = None,
        folder: str | os.PathLike[str] | None = None,
    ) -> None:
        if find_spec("matplotlib") is None:
            raise GraphpoolError("GraphPlotCallback needs matplotlib. Install it with `pip install matplotlib`.")
        self._inputs = tokenizer(text, text_pair, return_tensors="pt", verbose=False)
        self._tokens = tokenizer.convert_ids_to_tokens(self._inputs["input_ids"][0].tolist())
        self._folder = folder
        self.densities: dict[float, float] = {}

    def on_train_begin(
        self, args: TrainingArguments, state: Any, control: Any, model: Any = None, **kwargs: Any
    ) -> None:
        if model.config.model_type != "vispool":
            raise GraphpoolError("GraphPlotCallback draws VISPool's graph. For HiPool's levels, use graphpool.explain.")
        if state.global_step == 0:
            self.on_epoch_end(args, state, control, model)

    @torch.no_grad()
    def on_epoch_end(self, args: TrainingArguments, state: Any, control: Any, model: Any = None, **kwargs: Any) -> None:
        was_training = model.training
        inputs = {name: tensor.to(args.device) for name, tensor in self._inputs.items()}
        # Every process runs the model, as a sharded one needs them all.
        weights = model.eval()(**inputs, output_graphs=True, return_dict=True).graphs[0][0].float().cpu()
        model.train(was_training)
        epoch, count = round(state.epoch or 0, 2), len(weights)
        self.densities[epoch] = int(weights.triu(1).count_nonzero()) / max(count * (count - 1) // 2, 1)
        if state.is_world_process_zero:
            folder = Path(self._folder or Path(args.output_dir) / "graphs")
            with whole_file(folder / f"epoch-{epoch:g}.png") as partial:
                self._draw(weights, f"Epoch {epoch:g}: density {self.densities[epoch]:.3f}").savefig(
                    partial, format="png"
                )

    def _draw(self, weights: Tensor, title: str) -> "Figure":
        """weights is [tokens, tokens]."""
        from matplotlib.figure import Figure
        from matplotlib.patches import Arc

        figure, count = Figure(figsize=(12, 4.8), layout="constrained"), len(weights)
        figure.suptitle(title)
        graph, matrix = figure.subplots(1, 2, width_ratios=(3, 2))
        for i, j in weights.triu(1).nonzero().tolist():
            graph.add_patch(Arc(((i + j) / 2, 0), j - i, j - i, theta2=180, color="#0072b2", alpha=0.6))
        graph.set(xlim=(-1, count), ylim=(0, count / 2), yticks=[])
        graph.spines[["left", "top", "right"]].set_visible(False)
        matrix.imshow(weights.numpy(), cmap="Greys", vmin=0)
        # Without parse_math, a token such as $ would be read as a formula.
        labels = {"fontsize": min(10, 280 / count), "parse_math": False}
        for axes in (graph, matrix):
            axes.set_xticks(range(count), self._tokens, rotation=90, **labels)
        matrix.set_yticks(range(count), self._tokens, **labels)
        return figure
