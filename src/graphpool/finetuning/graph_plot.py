"""Draws how one text's graph changes in training, as in the VISPool paper's Figure 2."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase, TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..configuration.errors import GraphpoolError
from ..families import family_of
from ..runtime.storage import whole_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class GraphPlotCallback(TrainerCallback):
    """Draws a text's visibility graph and adjacency matrix before training and after each epoch.

    Args:
        tokenizer: The tokenizer of the VISPool model that is trained.
        text: The text whose graph is drawn.
        text_pair: The second text, for a model of pairs.
        folder: Where the pictures `epoch-N.png` go. The default is `graphs` in the Trainer's output folder.

    Attributes:
        densities: The share of all pairs of tokens that are joined, by epoch.

    Example:
        callback = graphpool.GraphPlotCallback(tokenizer, "The parcel came late and broken.")
        Trainer(model, args, train_dataset=dataset, processing_class=tokenizer, callbacks=[callback]).train()
        print(callback.densities)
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
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, model: Any = None, **kwargs: Any
    ) -> None:
        """Draws the untrained model's graph, unless the run is a resumed one. Trainer calls this."""
        family = family_of(model.config)
        if not family.has_graph or family.reads_in_chunks:
            raise GraphpoolError("GraphPlotCallback draws VISPool's graph. For HiPool's levels, use graphpool.explain.")
        if state.global_step == 0:
            self.on_epoch_end(args, state, control, model)

    @torch.no_grad()
    def on_epoch_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, model: Any = None, **kwargs: Any
    ) -> None:
        """Draws the graph as it is now, and notes its density. Trainer calls this."""
        was_training = model.training
        inputs = {name: tensor.to(args.device) for name, tensor in self._inputs.items()}
        # Every process runs the model, as a sharded one needs them all.
        outputs = model.eval()(**inputs, output_graphs=True, return_dict=True)
        model.train(was_training)
        adjacency = outputs.graphs[0][0].float().cpu()

        epoch = round(state.epoch or 0, 2)
        token_pairs = len(adjacency) * (len(adjacency) - 1) // 2
        density = int(adjacency.triu(1).count_nonzero()) / max(token_pairs, 1)
        self.densities[epoch] = density
        if state.is_world_process_zero:
            folder = Path(self._folder or Path(args.output_dir) / "graphs")
            figure = self._draw(adjacency, f"Epoch {epoch:g}: density {density:.3f}")
            with whole_file(folder / f"epoch-{epoch:g}.png") as partial:
                figure.savefig(partial, format="png")

    def _draw(self, adjacency: Tensor, title: str) -> "Figure":
        """Returns a figure that shows adjacency [tokens, tokens] as arcs between the tokens, and as a matrix."""
        from matplotlib.figure import Figure
        from matplotlib.patches import Arc

        count = len(adjacency)
        figure = Figure(figsize=(12, 4.8), layout="constrained")
        figure.suptitle(title)
        graph, matrix = figure.subplots(1, 2, width_ratios=(3, 2))
        for left, right in adjacency.triu(1).nonzero().tolist():
            centre = ((left + right) / 2, 0)
            diameter = right - left
            graph.add_patch(Arc(centre, diameter, diameter, theta2=180, color="#0072b2", alpha=0.6))
        graph.set(xlim=(-1, count), ylim=(0, count / 2), yticks=[])
        graph.spines[["left", "top", "right"]].set_visible(False)
        matrix.imshow(adjacency.numpy(), cmap="Greys", vmin=0)
        # With parse_math, a token such as $ would be read as a formula.
        label_style = {"fontsize": min(10, 280 / count), "parse_math": False}
        for axes in (graph, matrix):
            axes.set_xticks(range(count), self._tokens, rotation=90, **label_style)
        matrix.set_yticks(range(count), self._tokens, **label_style)
        return figure
