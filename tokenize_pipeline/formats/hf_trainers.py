"""The lines for the `transformers` Trainer and for TRL, which read several formats."""

from collections.abc import Sequence

from tokenize_pipeline.formats.instructions import Instructions
from tokenize_pipeline.formats.published import PublishedData

TRAINER = "the transformers Trainer"


def token_dataset_lines(data: PublishedData, format: str, holds_rows: bool) -> Instructions:
    across = "" if data.has_labels else ", across_documents=True"
    windows = "" if holds_rows else f", sequence_length={data.packing.sequence_length}{across}"
    languages = "" if data.is_whole else f", languages={[language.name for language in data.languages]!r}"
    languages = f", mixture={data.mixture!r}" if data.mixture else languages
    options = f"snapshot={data.snapshot!r}{languages}{windows}"
    opening = [f"rows = TokenDataset({data.root!r}, {options})"]
    if held_out := data.validation_folders(format):
        opening.append(f"validation = TokenDataset({data.root!r}, {held_out[0].split!r}, {options})")
    imports = ["import transformers", "from tokenize_pipeline import TokenDataset"]
    return _trainer_lines(data, format, [*imports, *opening, "tokenizer = rows.tokenizer"], "rows.collate")


def trainer_lines(data: PublishedData, format: str, opening: Sequence[str]) -> Instructions:
    """`opening` defines `rows`, and `validation` if there is such a split, with `datasets`."""
    imports = ["import datasets, transformers", "from tokenize_pipeline import collate"]
    return _trainer_lines(data, format, [*imports, *opening, _load_tokenizer(data)], "collate")


def trl_lines(data: PublishedData, format: str, opening: Sequence[str]) -> Instructions:
    """`opening` is as for `trainer_lines`."""
    if not (data.tokenizer.pad or data.tokenizer.eos):
        return Instructions("TRL", format, why_not=["it needs a pad token or an EOS, so set `tokenizer.pad_token`"])
    # TRL's own collator fails on a row that is longer than its documents.
    is_padded = any(folder.padding for folder in data.folders(format) + data.validation_folders(format))
    setting, argument = _evaluation(data, format)
    lines = [
        "import datasets, torch, transformers, trl",
        *(["from tokenize_pipeline import collate"] if is_padded else []),
        *opening,
        _load_tokenizer(data),
        *_model(data),
        "arguments = trl.SFTConfig('checkpoints', max_length=None, dataset_kwargs={'skip_prepare_dataset': True}, "
        f"bf16=torch.cuda.is_available(){setting})",
        f"trainer = trl.SFTTrainer(model, arguments, {'collate, ' if is_padded else ''}train_dataset=rows{argument}, "
        "processing_class=tokenizer)",
        "trainer.train()",
    ]
    return Instructions("TRL", format, "python", lines)


def _trainer_lines(data: PublishedData, format: str, opening: Sequence[str], collator: str) -> Instructions:
    setting, argument = _evaluation(data, format)
    lines = [
        *opening,
        *_model(data),
        f"arguments = transformers.TrainingArguments('checkpoints', remove_unused_columns=False{setting})",
        f"trainer = transformers.Trainer(model, arguments, {collator}, rows{argument}, processing_class=tokenizer)",
        "trainer.train()",
    ]
    return Instructions(TRAINER, format, "python", lines)


def _evaluation(data: PublishedData, format: str) -> tuple[str, str]:
    """What to add to the trainer's settings, and to its arguments."""
    return (", eval_strategy='epoch'", ", eval_dataset=validation") if data.validation_folders(format) else ("", "")


def _load_tokenizer(data: PublishedData) -> str:
    return f"tokenizer = transformers.AutoTokenizer.from_pretrained({data.tokenizer_path!r})"


def _model(data: PublishedData) -> list[str]:
    # No pad_token_id: the model would never learn that token's embedding, and it is often the EOS too.
    bos, eos = data.tokenizer.bos, (None if data.has_labels else data.packing.eos) or data.tokenizer.eos
    return [
        f"needs = dict(vocab_size={data.tokenizer.vocab_size}, bos_token_id={bos and bos.id}, "
        f"eos_token_id={eos and eos.id}, max_position_embeddings={data.packing.sequence_length})",
        "shape = dict(hidden_size=128, intermediate_size=512, num_hidden_layers=2, num_attention_heads=2)",
        "model = transformers.LlamaForCausalLM(transformers.LlamaConfig(**needs, **shape))  # Or your own model.",
    ]
