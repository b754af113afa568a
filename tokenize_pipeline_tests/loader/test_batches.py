"""A batch, as it is, in real models."""

import itertools

import numpy as np
import pytest
import torch
import transformers
from transformers import modeling_flash_attention_utils

from tokenize_pipeline import collate

ITEMS = [{"input_ids": [5, 2, 6, 7, 2], "seq_lengths": [2, 3]}, {"input_ids": [8, 2, 2], "seq_lengths": [2]}]
ROWS = [[[5, 6, 7, 2], [8, 9, 10, 11, 2], [12, 2]], [[13, 14, 2], [15, 16, 17]]]


def as_lists(batch):
    return {name: np.asarray(value).tolist() for name, value in batch.items()}


def items(rows):
    return [{"input_ids": list(itertools.chain(*row)), "seq_lengths": list(map(len, row))} for row in rows]


def tiny_model(kind, attention):
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(
        kind, vocab_size=20, intermediate_size=64, bos_token_id=0, eos_token_id=2, **shape
    )
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention).eval()


@pytest.mark.parametrize("tensors", ["pt", "np"])
def test_documents_are_marked_and_padding_is_known_by_length(tensors):
    assert as_lists(collate(ITEMS, 2, tensors)) == {
        "input_ids": [[5, 2, 6, 7, 2], [8, 2, 2, 2, 2]],
        "labels": [[-100, 2, -100, 7, 2], [-100, 2, -100, -100, -100]],
        "position_ids": [[0, 1, 0, 1, 2], [0, 1, 0, 1, 2]],
        "use_cache": False,
        "cu_seq_lens_q": [0, 2, 5, 7, 10],
        "cu_seq_lens_k": [0, 2, 5, 7, 10],
        "max_length_q": 3,
        "max_length_k": 3,
        "seq_idx": [[0, 0, 1, 1, 1], [2, 2, 3, 3, 3]],
    }


def test_plain_causal_rows_run_on():
    assert as_lists(collate(ITEMS, 2, separate_documents=False)) == {
        "input_ids": [[5, 2, 6, 7, 2], [8, 2, 2, 2, 2]],
        "labels": [[5, 2, 6, 7, 2], [8, 2, -100, -100, -100]],
        "attention_mask": [[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]],
        "position_ids": [[0, 1, 2, 3, 4], [0, 1, 2, 3, 4]],
    }
    model, [item] = tiny_model("llama", "sdpa"), items(ROWS[:1])
    plain = model(torch.tensor([item["input_ids"]])).logits
    torch.testing.assert_close(model(**collate([item], separate_documents=False)).logits, plain)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
@pytest.mark.parametrize("kind", ["llama", "gpt2", "gpt_neox", "qwen2", "mistral"])
def test_each_packed_document_has_the_logits_and_the_loss_that_it_has_alone(kind, attention):
    model = tiny_model(kind, attention)
    packed, loss = model(**collate(items(ROWS))), 0
    for logits, row in zip(packed.logits, ROWS, strict=True):
        alone = [model(torch.tensor([ids]), labels=torch.tensor([ids])) for ids in row]
        expected = torch.cat([output.logits[0] for output in alone])
        torch.testing.assert_close(logits[: len(expected)], expected)
        loss += sum(output.loss * (len(ids) - 1) for output, ids in zip(alone, row, strict=True))
    torch.testing.assert_close(packed.loss, loss / sum(len(ids) - 1 for row in ROWS for ids in row))


def test_flash_attention_is_handed_each_document(monkeypatch):
    """The kernel needs a GPU, so attention over each span stands in for it, under transformers' own dispatch."""

    def varlen(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k):
        assert cu_seqlens_q.dtype == cu_seqlens_k.dtype == torch.int32
        lengths = cu_seqlens_q.diff().tolist()
        assert max_seqlen_q == max_seqlen_k == max(lengths)
        spans = zip(*(states.transpose(0, 1).split(lengths, 1) for states in (q, k, v)), strict=True)
        attend = torch.nn.functional.scaled_dot_product_attention
        return torch.cat([attend(*span, is_causal=True) for span in spans], 1).transpose(0, 1).contiguous()

    def keep_lengths(**options):
        return {name: options[name] for name in ("max_seqlen_q", "max_seqlen_k")}

    kernels = (None, varlen, None, None, None), (keep_lengths, None)
    monkeypatch.setattr(modeling_flash_attention_utils, "lazy_import_flash_attention", lambda *_, **__: kernels)
    model, batch = tiny_model("llama", "sdpa").bfloat16(), collate(items(ROWS))
    expected = model(**batch).logits
    model.config._attn_implementation_internal = "flash_attention_2"
    torch.testing.assert_close(model(**batch).logits, expected, atol=0.005, rtol=0)
