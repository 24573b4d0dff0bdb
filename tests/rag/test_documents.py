"""PDF, Word and PowerPoint files in a corpus."""

import shutil
import subprocess

import docx
import pptx
import pytest
from PIL import Image

import benchmax
from benchmax_rag import LocalIndex
from benchmax_rag._documents import _reader
from benchmax_rag._documents._mending import line_mender, tidy
from support import shared_path
from support.documents import write_pdf

PARTS = [["Part", "Price", "Supplier"], *([f"Bolt M{n}", f"{n}.50", f"Works {n}"] for n in range(70))]


def picture(pdf):
    pdf.image(Image.new("L", (50, 70), "grey"), 0, 0, 210)


def parts_table(pdf):
    with pdf.table(PARTS, repeat_headings=0):
        pass


def two_columns(pdf):
    for row in range(12):  # Written across the columns, which is not the order to read them in.
        pdf.text(15, 40 + 5 * row, f"left column sentence number {row} goes on and on and")
        pdf.text(115, 40 + 5 * row, f"right column sentence number {row} goes on and on and")


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("documents")
    first = ["# Annual report", "Our well-", "known manu-", "facturer, Rolls-", "Royce, sends its engi-"]
    write_pdf(folder / "Report.PDF", first, ["neers to Oslo each spring, as agreed."], picture)
    write_pdf(folder / "parts.pdf", parts_table)
    write_pdf(folder / "columns.pdf", two_columns)
    write_pdf(folder / "sites.pdf", *([f"The code of site {7 * n} is {131 * n}."] for n in range(1, 6)))
    write_pdf(folder / "no-printing.pdf", ["Otters may be read."], password="")
    word = docx.Document()
    word.add_heading("Größe", 1)
    word.add_paragraph("Die Geschäfts\u00adführung prüft die Pro\ufb01le.")
    for cells, row in zip(word.add_table(len(PARTS), 3).rows, PARTS, strict=True):
        for cell, text in zip(cells.cells, row, strict=True):
            cell.text = text
    line = word.add_paragraph("Volume 10")
    line.add_run("3").font.superscript = True
    line.add_run(" unseen").font.hidden = True
    line.add_run(" litres").font.strike = True
    word.save(folder / "parts.docx")
    deck = pptx.Presentation()
    for title in ("Plans", "Бюджет"):
        slide = deck.slides.add_slide(deck.slide_layouts[1])
        slide.shapes.title.text = title
    slide.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text_frame.text = "Grouped walruses"
    power = slide.placeholders[1].text_frame.paragraphs[0]
    power.text = "Volume 10"
    power.add_run().text = "3"
    power.runs[1].font._rPr.set("baseline", "30000")
    slide.notes_slide.notes_text_frame.text = "Mention the narwhal."
    deck.save(folder / "deck.pptx")
    for sample in shared_path("data/rag/documents").iterdir():
        shutil.copy(sample, folder)
    return LocalIndex(folder)


def text_of(index, source):
    return "\n".join(passage.content for passage in index.passages(source))


def test_a_pdf_keeps_headings_and_pages_and_has_whole_words(index):
    first, second = index.passages("Report.PDF")
    assert first.content == "# Annual report\n\nOur well-known manufacturer, Rolls-Royce, sends its engineers"
    assert (second.title, second.metadata["page"]) == ("Annual report", 2)
    assert second.content == "to Oslo each spring, as agreed."


@pytest.mark.parametrize("source", ["parts.pdf", "parts.docx"])
def test_every_piece_of_a_long_table_has_its_header(index, source):
    pieces = [passage.content for passage in index.passages(source) if "Bolt" in passage.content]
    assert len(pieces) > 1 and all("| Part | Price | Supplier |" in piece for piece in pieces)
    assert all("\n".join(pieces).count(f"| {' | '.join(row)} |") == 1 for row in PARTS[1:])


def test_office_text_reads_as_it_is_shown(index):
    assert text_of(index, "parts.docx").endswith("Volume 10³~~ litres~~")
    assert "Volume 10³" in text_of(index, "deck.pptx")


def test_columns_are_read_one_after_the_other(index):
    text = text_of(index, "columns.pdf")
    assert text.rindex("left") < text.index("right")


def test_lines_that_differ_only_in_numbers_are_not_taken_for_a_header(index):
    assert [p.content for p in index.passages("sites.pdf")][2:4] == [
        "The code of site 21 is 393.",
        "The code of site 28 is 524.",
    ]


@pytest.mark.parametrize(
    ("query", "source", "page"),
    [
        ("otters", "no-printing.pdf", 1),
        ("Geschäftsführung", "parts.docx", None),
        ("walruses", "deck.pptx", 2),
        ("narwhal", "deck.pptx", 2),
        ("Helsinki", "multicolumn.pdf", 3),
        ("Sholes", "multi_page.pdf", 1),
        ("buckwheat", "word_sample.docx", None),
    ],
)
def test_search_finds_a_word_on_its_page(index, query, source, page):
    hit = index.match(query)[0]
    assert (hit.source, hit.metadata.get("page")) == (source, page)


def test_real_files_keep_their_words_tables_and_numbers(index):
    latex = text_of(index, "multicolumn.pdf")
    assert (
        "filled" in latex and "metus rhoncus sem" in latex and "| Austria | 8.9 | 83,879 | Vienna |" in latex
    )
    assert "| 83,190,556² | 8,935,112³ | 67,413,000 |" in text_of(index, "google-doc-document.pdf")
    assert "| Cell 2.0 | Merged Cell 1.1 2.1 | Cell 2.2 |" in text_of(index, "word_tables.docx")
    assert "| R1 | True | False |  | False | True | True |" in text_of(index, "powerpoint_sample.pptx")


@pytest.mark.parametrize(
    ("lines", "paragraph", "mended"),
    [
        ("the bib\ufffeliothek", "the bib- liothek", "the bibliothek"),
        ("an e\ufffemail, an e-mail", "an email", "an e-mail"),
        ("state-of\ufffethe-art", "state-ofthe-art", "state-of-the-art"),
        ("Ein\ufffeund Ausfuhr", "Einund Ausfuhr", "Ein- und Ausfuhr"),
        ("a cost\ufffeplus deal: cost plus fee", "a costplus deal", "a cost-plus deal"),
        ("with\ufffeout, with, out, without", "without", "without"),
        ("two- or three-day", "two- or three-day", "two- or three-day"),
        ("研\n究", "研 究", "研究"),
    ],
)
def test_a_hyphen_at_a_lines_end_stays_only_where_it_belongs(lines, paragraph, mended):
    assert line_mender(lines)(paragraph) == mended


def test_ligatures_go_and_powers_stay():
    assert tidy("e\ufb03cient 10² m\u00ad\ue000") == "efficient 10² m"


def test_bad_files_are_named_and_skipped_and_no_file_is_parsed_twice(
    tmp_path, fresh_cache, caplog, monkeypatch
):
    folder = tmp_path / "docs"
    whole = write_pdf(folder / "good.pdf", ["Cats purr."], picture).read_bytes()
    write_pdf(folder / "scan.pdf", picture)
    write_pdf(folder / "locked.pdf", ["Secret."], password="key")
    (folder / "cut.pdf").write_bytes(whole[:200])
    (folder / "page.pdf").write_text("<html>Not found</html>")
    (folder / "empty.docx").touch()
    (folder / "noise.docx").write_bytes(b"PK\3\4 noise")
    (folder / "noise.pptx").write_bytes(b"PK\3\4 noise")
    (folder / "~$open.docx").write_bytes(b"\x05owner")
    with (folder / "huge.pdf").open("wb") as huge:
        huge.truncate(2**30)
    reasons = {
        "scan.pdf": "is scanned",
        "locked.pdf": "is encrypted",
        **dict.fromkeys(["cut.pdf", "page.pdf", "noise.docx", "noise.pptx"], "is damaged"),
        "empty.docx": "is empty",
        "huge.pdf": "is larger than the limit",
    }
    for _ in range(2):
        caplog.clear()
        assert [hit.source for hit in LocalIndex(folder).match("cats secret")] == ["good.pdf"]
        assert all(f"{name} is skipped: it {reason}" in caplog.text for name, reason in reasons.items())
        assert "good.pdf has pages that are scanned or unreadable, and skipped: 2." in caplog.text
        assert "~$" not in caplog.text
        (folder / "new.md").write_text("Dogs bark.")
        monkeypatch.setattr(subprocess, "Popen", None)
    monkeypatch.undo()
    write_pdf(folder / "good.pdf", ["Cats hiss."], picture)
    assert LocalIndex(folder).match("cats")[0].content == "Cats hiss."


def test_a_file_that_takes_too_long_costs_only_itself(tmp_path, caplog, monkeypatch):
    write_pdf(tmp_path / "slow.pdf", *[["Many words. " * 20]] * 300)
    (tmp_path / "cats.md").write_text("Cats purr.")
    monkeypatch.setattr(_reader, "MAX_CPU_SECONDS", 0.001)
    assert [hit.source for hit in LocalIndex(tmp_path).match("cats words")] == ["cats.md"]
    assert "slow.pdf is skipped: it takes more than the limit" in caplog.text


def test_without_the_extra_the_error_names_it(tmp_path, monkeypatch):
    write_pdf(tmp_path / "a.pdf", ["Cats purr."])
    monkeypatch.setattr(_reader, "parser_versions", lambda: None)
    with pytest.raises(benchmax.DataError, match=r"benchmax-rag\[documents\]"):
        LocalIndex(tmp_path).match("cats")
