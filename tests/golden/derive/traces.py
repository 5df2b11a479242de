"""With `cache.trace`, every host gives a prompt the same `prefix`, so that a fleet's records can be compared."""

import hmac
from collections.abc import Sequence

from chunks import REQUEST, THOUGHT, WHOLE_REQUEST, body, stream
from contract import SETTINGS, Truth, case
from wire import usage

KEY = "the fleet's secret"
BLOCK_TOKENS = 512
LONG_PROMPT = range(1000, 2100)
SETTINGS["traced"] = SETTINGS["vllm"] | {"cache": {"trace": True, "key": KEY}}


def prefix(prompt: Sequence[int]) -> str:
    """The key's id, and for each block the HMAC of the model's name and of all ids up to that block's end."""

    def digest(text: str) -> str:
        return hmac.new(KEY.encode(), text.encode(), "sha256").hexdigest()

    ends = range(BLOCK_TOKENS, len(prompt) + BLOCK_TOKENS, BLOCK_TOKENS)
    texts = ["\0m\0" + "".join(f",{token}" for token in prompt[:end]) for end in ends]
    return digest("")[12:16] + ":" + ",".join(digest(text)[4:16] for text in texts)


case(
    "traces/stream",
    "A prompt of 1,100 tokens has three hashes, the last for a part of a block.",
    REQUEST,
    stream(prompt=LONG_PROMPT),
    Truth(1100, 5, 2),
    "traced",
    record={"prefix": prefix(LONG_PROMPT)},
)
case(
    "traces/whole",
    "A reply that is not streamed gives the same hashes for the blocks that its prompt shares.",
    WHOLE_REQUEST,
    body(usage(1024, 5), THOUGHT) | {"prompt_token_ids": list(LONG_PROMPT[:1024])},
    Truth(1024, 5, 2),
    "traced",
    record={"prefix": prefix(LONG_PROMPT).rpartition(",")[0]},
)
