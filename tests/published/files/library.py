"""A search client for the two search environments."""

PAGES = {"docs/Peru.md": "Lima is the capital.", "docs/Chile.md": "Santiago is the capital."}


class Library:
    available_modes = ["lexical"]

    def search(self, query, mode="auto", top_k=10):
        names = [name for name in PAGES if query in name]
        return [
            {"content": PAGES[name], "source": name, "metadata": {"file": name}, "score": 1} for name in names
        ]
