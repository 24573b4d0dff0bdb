from pathlib import Path

from fastmcp import FastMCP

server = FastMCP("notes")


@server.tool
def append(text: str) -> str:
    """Add to the note."""
    with Path("note.txt").open("a") as note:
        note.write(text)
    return "Added."


@server.tool
def show() -> str:
    """Read the note."""
    return Path("note.txt").read_text()


server.run(show_banner=False)
