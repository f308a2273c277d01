"""Asking headless Chromium about a page."""

import html
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
]
_SURVEY = """
onload = () => {
  const answers = [...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    const overlap = (a, b) => a.right > b.left && b.right > a.left;
    const boxes = row => [...row.children].map(label => label.getBoundingClientRect());
    return {
      text: page.body.innerText,
      tags: [...new Set(all("*").map(element => element.localName))],
      attributes: [...new Set(all("*").flatMap(element => element.getAttributeNames()))],
      loaded: frame.contentWindow.performance.getEntriesByType("resource").length,
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      chart_widths: all("svg").map(svg => svg.getBoundingClientRect().width),
      colliding_ticks: all(".x").filter(row =>
        boxes(row).some((box, i, others) => i && overlap(others[i - 1], box))).length,
    };
  });
  document.body.replaceChildren(document.createElement("pre"));
  document.querySelector("pre").textContent = JSON.stringify(answers);
};
"""


def survey(pages_and_widths):
    """What each page holds once it is laid out at its width in pixels."""
    frames = "".join(
        f'<iframe width="{width}" srcdoc="{html.escape(page)}"></iframe>'
        for page, width in pages_and_widths
    )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        harness = Path(folder, "harness.html")
        harness.write_text(f"<meta charset=utf-8><script>{_SURVEY}</script>{frames}", "utf-8")
        command = [_chromium(), *_FLAGS, f"--user-data-dir={Path(folder, 'profile')}"]
        command += ["--no-sandbox"] * (os.geteuid() == 0)
        done = subprocess.run(
            [*command, "--dump-dom", harness.as_uri()], capture_output=True, timeout=120, check=True
        )
    return json.loads(html.unescape(re.search("<pre>(.*)</pre>", done.stdout.decode(), re.S)[1]))


def _chromium():
    found = shutil.which("chromium") or shutil.which("chromium-browser")
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    return found
