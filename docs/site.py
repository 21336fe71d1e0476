"""Hooks for MkDocs, so that the same Markdown works in the repository and as a site.

The README becomes the home page, and any other file of the repository that a page links to is copied into the site.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parent.parent
PAGES = {"README.md": "index.md", "CHANGELOG.md": "changelog.md"}
LINK = re.compile(r"(?<=\]\()(?![a-z]+:|#)[^)#\s]+")


def site_path(path):
    """Return where a file of the repository lies in the site."""
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    # As text, a browser shows the file instead of saving it.
    return PAGES.get(path, f"files/{path}.txt")


def source_of(page_path):
    """Return the file of the repository that a page is made from."""
    return next((source for source, page in PAGES.items() if page == page_path), f"docs/{page_path}")


def target_of(source, link):
    return posixpath.normpath(posixpath.join(posixpath.dirname(source), link))


def on_files(files, config):
    linked = set(PAGES)
    for source in [*PAGES, *(source_of(file.src_uri) for file in files.documentation_pages())]:
        linked |= {target_of(source, link) for link in LINK.findall((ROOT / source).read_text(encoding="utf-8"))}
    for path in sorted(linked):
        if not path.startswith("docs/") and (ROOT / path).is_file():
            files.append(File.generated(config, site_path(path), abs_src_path=str(ROOT / path)))
    return files


def on_page_markdown(markdown, page, **_):
    here = page.file.src_uri

    def relink(link):
        return posixpath.relpath(site_path(target_of(source_of(here), link[0])), posixpath.dirname(here) or ".")

    return LINK.sub(relink, markdown)
