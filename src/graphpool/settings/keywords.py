"""Lists the settings as keywords, in types that an editor can complete and a type checker can check.

The calls that take them check each value again when they run. The manual says what each one means.
"""

from typing import Any, Literal, TypedDict

from ..keywords import BackendName, Data, Labels, PathName, ReadingKeywords

ModelName = Literal["hipool", "vispool", "plain"]
Recipe = PathName | dict[str, Any]  # a packaged recipe's name, a TOML or JSON file, or the settings themselves


class ConfigKeywords(TypedDict, total=False):
    """These are the fields of `HiPoolConfig` and `VISPoolConfig`."""

    # Both models
    text_config: dict[str, Any]  # changes to the encoder's config
    graph_hidden_size: int
    graph_dropout: float
    layer_norm: bool
    skip_connection: bool
    readout: Literal["cls", "sum", "mean", "max", "std", "pna"]

    # HiPool
    chunk_length: int
    chunk_overlap: int | None
    max_chunks: int | None
    chunk_prefix_ids: list[int] | None
    chunk_suffix_ids: list[int] | None
    chunk_pooling: Literal["cls", "mean", "last"]
    token_budget: int
    hierarchy: Literal["hipool", "gcn", "gat", "cnn", "transformer", "none"]
    adjacency: Literal["chain", "complete", "bigbird", "visibility"]
    cross_attention: Literal["softmax", "linear", "none"]
    pool_stride: int
    num_graph_layers: int

    # VISPool
    criterion: Literal["natural", "horizontal"]
    penetrable_limit: int
    directed: bool
    edge_weight: Literal["none", "cosine", "distance", "inverse_time"]
    normalization: Literal["none", "symmetric"]


class InitKeywords(ConfigKeywords, total=False):
    """An untrained model has these settings, so `init` takes them."""

    seed: int
    prefix: str | None
    revision: str | None
    trust_remote_code: bool


class TrainerKeywords(TypedDict, total=False):
    """These are the fields of transformers' `TrainingArguments` that a caller may set, apart from `seed`."""

    # Steps and batches
    num_train_epochs: float
    max_steps: int
    per_device_train_batch_size: int
    per_device_eval_batch_size: int
    gradient_accumulation_steps: int
    average_tokens_across_devices: bool
    auto_find_batch_size: bool

    # The optimiser and the loss
    learning_rate: float
    lr_scheduler_type: str
    lr_scheduler_kwargs: dict[str, Any] | str | None
    warmup_steps: float
    optim: str
    optim_args: str | None
    optim_target_modules: str | list[str] | None
    weight_decay: float
    adam_beta1: float
    adam_beta2: float
    adam_epsilon: float
    max_grad_norm: float
    label_smoothing_factor: float
    neftune_noise_alpha: float | None

    # Precision, memory and speed
    use_cpu: bool
    bf16: bool
    fp16: bool
    bf16_full_eval: bool
    fp16_full_eval: bool
    tf32: bool | None
    activation_checkpointing: bool | None
    activation_checkpointing_kwargs: dict[str, Any] | str | None
    gradient_checkpointing: bool | None
    gradient_checkpointing_kwargs: dict[str, Any] | str | None
    torch_compile: bool
    torch_compile_backend: str | None
    torch_compile_mode: str | None
    use_liger_kernel: bool
    liger_kernel_config: dict[str, bool] | None
    use_cache: bool
    torch_empty_cache_steps: int | None

    # Logging
    logging_strategy: str
    logging_steps: float
    logging_first_step: bool
    logging_nan_inf_filter: bool
    log_on_each_node: bool
    log_level: str
    log_level_replica: str
    include_num_input_tokens_seen: str | bool
    disable_tqdm: bool | None
    report_to: str | list[str] | None
    run_name: str | None
    project: str
    trackio_space_id: str | None
    trackio_bucket_id: str | None
    trackio_static_space_id: str | Literal[False] | None
    debug: str | list[str]
    skip_memory_metrics: bool

    # Evaluation
    eval_strategy: str
    eval_steps: float | None
    eval_delay: float
    eval_on_start: bool
    eval_do_concat_batches: bool
    eval_use_gather_object: bool
    eval_accumulation_steps: int | None
    include_for_metrics: list[str]
    metric_for_best_model: str | None
    greater_is_better: bool | None

    # Checkpoints
    save_steps: float
    save_total_limit: int | None
    save_on_each_node: bool
    restore_callback_states_from_checkpoint: bool

    # The order and the loading of the data
    data_seed: int | None
    full_determinism: bool
    train_sampling_strategy: str
    length_column_name: str
    dataloader_drop_last: bool
    dataloader_num_workers: int
    dataloader_pin_memory: bool
    dataloader_persistent_workers: bool
    dataloader_prefetch_factor: int | None
    dataloader_multiprocessing_context: str | None
    dataloader_in_order: bool

    # Several devices
    accelerator_config: dict[str, Any] | str | None
    ddp_backend: str | None
    ddp_find_unused_parameters: bool | None
    ddp_bucket_cap_mb: int | None
    ddp_broadcast_buffers: bool | None
    ddp_static_graph: bool | None
    ddp_timeout: int
    fsdp: str | None
    fsdp_config: dict[str, Any] | str | None
    deepspeed: dict[str, Any] | str | None
    local_rank: int


class SettingKeywords(InitKeywords, TrainerKeywords, total=False):
    """These are all the settings of a run, apart from those that `train` lists in its signature."""

    # Every method
    method: Literal["blend", "tuned", "trainer"]
    backend: BackendName | None
    max_length: int | None
    class_weights: Literal["none", "balanced"]
    tune_thresholds: bool
    attn_implementation: str | None

    # The blend
    use_layers: bool
    full_depth: bool
    encode_all: bool
    teacher: bool
    label_names: bool
    most_unlabelled: int

    # The blend on a tuned encoder
    tuned_layers: int | None
    tuning_head: Literal["graph", "mean"]

    # Trainer
    lora: bool
    lora_rank: int
    min_steps: int | None
    head_learning_rate: float
    patience: int | None
    validation_fraction: float
    checkpoint_seconds: float


class TrainingKeywords(SettingKeywords, ReadingKeywords, total=False):
    """`train` takes these beside the keywords in its signature. They are the settings, and how to read the data."""


class ExperimentKeywords(TrainingKeywords, total=False):
    """`compare`, `tune`, `audit` and `suggest` take these, and choose the model in the way that `train` does."""

    labels: Labels | None
    unlabelled: Data | None
    model: ModelName | None
    encoder: PathName | None
    recipe: Recipe | None
    epochs: float | None
    freeze_encoder: bool | None
