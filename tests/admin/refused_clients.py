"""Calls a sidecar with the official clients, and prints the error that each call raises as a line of JSON."""

import json
import sys
from collections.abc import Callable

import anthropic
import openai


def main(url: str, model: str) -> None:
    # Both are left to retry as they do by default.
    gpt = openai.OpenAI(base_url=f"{url}/v1", api_key="key")
    claude = anthropic.Anthropic(base_url=url, api_key="key")
    calls: list[Callable[[], object]] = [
        lambda: gpt.chat.completions.create(model=model, messages=[{"role": "user", "content": "Hi"}], user="anna"),
        lambda: gpt.responses.create(model=model, input="Hi", safety_identifier="anna", stream=True),
        lambda: claude.messages.create(
            model=model, max_tokens=9, messages=[{"role": "user", "content": "Hi"}], metadata={"user_id": "anna"}
        ),
    ]
    for call in calls:
        try:
            call()
        except (openai.RateLimitError, anthropic.RateLimitError) as error:
            print(json.dumps({"type": error.type, "text": str(error)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
