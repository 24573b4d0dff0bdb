"""An agent for `--agent` and for `--agent-command`, with the bad habits of real ones.

It drops the server's own fields from its history, answers anyway when the model fails, and crashes on arguments
that it cannot read. As a command it also leaves a daemon running. It imports little, since each rollout starts it.
"""

import json
import os
import socket
import sys


class Refused(Exception):
    pass


def post(url, body, key=""):
    address, _, path = url.removeprefix("http://").partition("/")
    host, port = address.split(":")
    data = json.dumps(body).encode()
    head = f"POST /{path} HTTP/1.0\r\nAuthorization: Bearer {key}\r\nContent-Length: {len(data)}\r\n\r\n"
    with socket.create_connection((host, int(port))) as connection, connection.makefile("rb") as stream:
        connection.sendall(head.encode() + data)
        head, _, reply = stream.read().partition(b"\r\n\r\n")
    if head.split()[1] != b"200":
        raise Refused(reply)
    return json.loads(reply)


def solve(task, base_url, api_key, mcp_url):
    def mcp(method, **params):
        return post(mcp_url, {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})["result"]

    tools = [
        {"type": "function", "function": {"name": tool["name"], "parameters": tool["inputSchema"]}}
        for tool in mcp("tools/list")["tools"]
    ]
    messages = [{"role": "user", "content": task}]
    while True:
        try:
            reply = post(f"{base_url}/chat/completions", {"messages": messages, "tools": tools}, api_key)
        except Refused:
            return "<answer>I give up</answer>"
        said = reply["choices"][0]["message"]
        if not (calls := said.get("tool_calls")):
            return said["content"]
        messages.append({"role": "assistant", "content": said["content"], "tool_calls": calls})
        for call in calls:
            name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
            text = mcp("tools/call", name=name, arguments=arguments)["content"][0]["text"]
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": text})


if __name__ == "__main__":
    os.posix_spawnp("sleep", ["sleep", "600"], os.environ, setsid=True)
    variables = (os.environ[name] for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY", "BENCHMAX_MCP_URL"))
    sys.stdout.buffer.write(solve(sys.stdin.read(), *variables).encode(errors="replace"))
