"""Asks the server at a base URL through the openai package, which checks each response's schema."""

import json
import sys
from typing import Any

import openai


def main() -> None:
    client: Any = openai.OpenAI(
        base_url=sys.argv[1], api_key="none", _strict_response_validation=True
    )
    model = client.models.retrieve(client.models.list().data[0].id).id
    asked = {"model": model, "max_completion_tokens": 48, "temperature": 0}
    messages = [{"role": "user", "content": "What is the weather in Paris?"}]

    text = asked | {"messages": messages, "n": 2, "logprobs": True, "top_logprobs": 2}
    whole = client.chat.completions.create(**text).choices[1]
    with client.chat.completions.stream(**text, stream_options={"include_usage": True}) as stream:
        streamed = stream.until_done().current_completion_snapshot.choices[1]
    assert streamed.message.content == whole.message.content
    assert "".join(entry.token for entry in whole.logprobs.content) == whole.message.content

    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tools = [{"type": "function", "function": {"name": "weather", "parameters": schema}}]
    call = asked | {"messages": messages, "tools": tools, "tool_choice": "required"}
    made = client.chat.completions.create(**call).choices[0].message.tool_calls[0].function
    with client.chat.completions.stream(**call) as stream:
        streamed = stream.until_done().current_completion_snapshot.choices[0]
    assert streamed.message.tool_calls[0].function.arguments == made.arguments

    try:
        client.chat.completions.create(**asked, messages=messages * 2000)
    except openai.BadRequestError as error:
        print(json.dumps({"city": json.loads(made.arguments)["city"], "refused": error.code}))


if __name__ == "__main__":
    main()
