"""Peak memory of `benchmax questions` on 1,000 and on 10,000 documents, from an empty cache, against a scripted model.

It keeps one question for every five documents.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from _measure import ROOT, measure

sys.path.insert(0, str(ROOT / "tests"))
from support.judge import serving
from support.questions import model, pages

# Made-up words, so that each document has about 2,000 characters and the vocabulary grows with the corpus.
FILLER = "The ledger lists item w{0}x{1} beside the usual stock, and says that nothing about it has changed."


def peak_megabytes(count, url):
    with tempfile.TemporaryDirectory() as scratch:
        corpus = Path(scratch, "corpus")
        corpus.mkdir()
        for number, (stem, lines) in enumerate(pages(count)):
            lines += [FILLER.format(number, line) for line in range(19)]
            (corpus / f"{stem}.md").write_text("\n\n".join(lines))
        flags = [
            "--model",
            "scripted",
            "--base-url",
            url,
            "-n",
            count // 5,
            "--out",
            f"{scratch}/out",
            "--json",
        ]
        command = [sys.executable, "-m", "benchmax", "questions", corpus, *flags]
        text, usage = measure(command, env=os.environ | {"BENCHMAX_CACHE": f"{scratch}/cache"})
    if json.loads(text)["kept"] != count // 5:
        sys.exit(f"The command went wrong: {text}")
    return usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    print("| Documents | Peak memory | CPU |\n| --- | --- | --- |")
    peaks = []
    with serving(model()) as server:
        for count in (1_000, 10_000):
            peak, seconds = peak_megabytes(count, server.url)
            peaks.append(peak)
            print(f"| {count:,} | {peak:.0f} MB | {seconds:.0f} s |", flush=True)
    print(f"\nThe ratio is {peaks[1] / peaks[0]:.2f}.")
