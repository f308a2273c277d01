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
DARK = "--blink-settings=preferredColorScheme=0"
FORCED_COLOURS = "--force-high-contrast"
_SURVEY = """
onload = () => {
  const answers = [...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
    const overlap = (a, b) => a.right > b.left && b.right > a.left;
    const boxes = row => [...row.children].map(label => label.getBoundingClientRect());
    const style = element => frame.contentWindow.getComputedStyle(element);
    all(".scroll").forEach(table => table.scrollLeft = table.scrollWidth);
    const left = element => element.getBoundingClientRect().left;
    return {
      scrolled_tables: all(".scroll").filter(table => table.scrollLeft).length,
      hidden_row_names: all(".scroll tr > :first-child")
        .filter(name => left(name) < left(name.closest(".scroll")) - 1).length,
      colours: {
        paper: style(page.body).backgroundColor,
        text: [...new Set(all("h1, td, th, .note, .verdict li").map(each => style(each).color))],
        marks: [...new Set([
          ...all(".split i, .point, .legend .dot").map(mark => style(mark).backgroundColor),
          ...all("path[style*='stroke:']:not([style*='rule'])").map(path => style(path).stroke),
        ])],
      },
      verdict_bottom: page.querySelector(".verdict")?.getBoundingClientRect().bottom,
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


def survey(pages_and_widths, *flags):
    """What each page holds once it is laid out at its width in pixels."""
    frames = "".join(
        f'<iframe width="{width}" srcdoc="{html.escape(page)}"></iframe>'
        for page, width in pages_and_widths
    )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        harness = Path(folder, "harness.html")
        head = '<meta charset=utf-8><meta name=color-scheme content="light dark">'
        harness.write_text(f"{head}<script>{_SURVEY}</script>{frames}", "utf-8")
        command = [_chromium(), *_FLAGS, *flags, f"--user-data-dir={Path(folder, 'profile')}"]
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
