"""PDF, Word and PowerPoint files as headings, paragraphs and tables."""
