"""Keeps the tables in the docs."""

from pathlib import Path


def write_section(page: Path, name: str, text: str) -> None:
    """Replaces what lies between the section's two comments, or else adds it at the end."""
    opening, closing = f"<!-- {name} -->", f"<!-- end of {name} -->"
    before, _, rest = (page.read_text() if page.exists() else "").partition(opening)
    after = rest.partition(closing)[2] or "\n"
    page.write_text(f"{before}{opening}\n{text}\n{closing}{after}")
