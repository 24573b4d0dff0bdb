async def note(completion, ground_truth, mcp_client, workspace, **kwargs):
    shown = (await mcp_client.call_tool("show", {})).content[0].text
    return float(shown == (workspace / "note.txt").read_text() == ground_truth)


def said_done(completion: str, task, **kwargs):
    return float(completion.lower() == "done" and task == "Write to Ada.")


reward_functions = {"note": note, "said_done": said_done}
