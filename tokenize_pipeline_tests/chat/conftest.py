import pytest
from tokenizers import AddedToken, Tokenizer


@pytest.fixture(scope="session")
def chat_tokenizer(tiny_tokenizer):
    """As in Qwen's and DeepSeek's, some control tokens are added but not special."""
    tokenizer = Tokenizer.from_file(str(tiny_tokenizer))
    tokenizer.add_special_tokens(
        ["<|im_start|>", "<|im_end|>", "<|eot_id|>", "<|start_header_id|>", "<|end_header_id|>"]
    )
    others = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<｜User｜>", "<｜Assistant｜>"]
    tokenizer.add_tokens([AddedToken(token, normalized=False) for token in others])
    return tokenizer
