import pytest

from benchmax.utils import last_fenced_block


@pytest.mark.parametrize(
    ("text", "block"),
    [
        ("no code", None),
        ("```python\n```", None),
        ("```python\na\n```\nor\n```Python \r\nb\r\n```\nDone.", "b"),
        ("```\na\n```", "a"),
        ("```python\na\n```\nIt prints:\n```text\n1\n```", "a"),
        ("Here: ```python\na\nb```", "a\nb"),
        ("Here: ```python a + b``` and so on", "a + b"),
        ("```python\n    return 1\n```", "    return 1"),
        ("1. Write it:\n   ```python\n   if a:\n       b\n   ```", "if a:\n    b"),
        ("```python\nprint('```')\n```", "print('```')"),
        ("````python\n'''\n```\n'''\n````", "'''\n```\n'''"),
        ("```python\ncut short", "cut short"),
    ],
)
def test_the_last_block_in_the_language_is_found(text, block):
    assert last_fenced_block(text, ["python"]) == block


@pytest.mark.parametrize("piece", ["`", "``` ", "```\n", "```x\n``` "])
def test_a_flood_of_fences_holds_no_code(piece):
    assert last_fenced_block(piece * 100_000, ["python"]) is None
