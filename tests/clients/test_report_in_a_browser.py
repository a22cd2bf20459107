"""The page of `muster report`, as Chromium builds and draws it, in a network without a way out."""

import html
import re
from pathlib import Path

from harness import OFFLINE, muster, run, succeeded
from reporting import HOSTILE, SECRET, journal_of_a_troubled_job

CHROMIUM = [*OFFLINE, "chromium", "--headless", "--no-sandbox", "--disable-gpu", "--user-data-dir=profile"]


def test_users_text_stays_text_and_the_charts_are_drawn():
    journal_of_a_troubled_job()
    page = Path(succeeded(muster("report", "logs")).strip()).resolve()
    # The page's own policy would hide a fault in the escaping, so it is taken out. The script measures what is drawn.
    measure = """<script>document.body.dataset.drawn = ['rect.training', 'rect.away', 'path.curve', 'details[open] pre']
        .map(name => document.querySelector(name).getBoundingClientRect().width > 0)</script>"""
    page.write_text(re.sub("<meta http-equiv.*", "", page.read_text()) + measure)
    document = succeeded(run([*CHROMIUM, "--dump-dom", page.as_uri()], {"TMPDIR": "/tmp"}))

    assert 'data-drawn="true,true,true,true"' in document
    assert (document.count("<script"), document.count("<img"), document.count("<i>")) == (1, 0, 0)
    assert re.search("<title>Muster: ", document)
    text = html.unescape(document)
    assert f"{HOSTILE} <redacted>" in text
    assert "<i>.py:5 in load_shard" in text
    assert SECRET not in text
