"""Small PDF files, written for the tests."""

import fpdf


def write_pdf(path, *pages, password=None):
    """Each page is a list of lines, or a function that draws. A line that starts with "# " is set large."""
    pdf = fpdf.FPDF()
    if password is not None:
        pdf.set_encryption(owner_password="owner", user_password=password)
    for page in pages:
        pdf.add_page()
        pdf.set_font("helvetica", size=11)
        if callable(page):
            page(pdf)
            continue
        for line in page:
            is_heading = line.startswith("# ")
            pdf.set_font("helvetica", "B" if is_heading else "", 20 if is_heading else 11)
            pdf.multi_cell(0, 14 if is_heading else 5, line.removeprefix("# "), align="L", new_x="LMARGIN")
    path.parent.mkdir(parents=True, exist_ok=True)
    pdf.output(str(path))
    return path
