import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

import nnmat

DRIVER = """<script>
const picture = () => canvas.toDataURL(), first = picture();
const pixels = pen.getImageData(0, 0, 1200, canvas.height).data;
let painted = 0;
for (let i = 3; i < pixels.length; i += 4) painted += pixels[i] > 0;
canvas.dispatchEvent(new PointerEvent("pointermove", {buttons: 1, movementX: 90}));
draw();
const turned = picture();
menu.value = 2;
draw();
addEventListener("load", () => {
  const images = [...document.images].filter(image => image.naturalWidth > 0).length;
  document.title = [painted > 1e5, turned != first, picture() != turned, images, window.hacked].join();
});
</script>"""


def test_the_report_draws_turns_and_keeps_names_as_text(tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on the PATH")
    name = "</script><script>window.hacked = 1</script>$x_$"
    report = nnmat.wall_stress(replace(nnmat.aneurysm(around=24, along=32), source=name), samples=20).write(tmp_path)
    html = report.read_text()
    assert not re.search(r'(src|href)="(?!data:)', html), "the report must need no other file"
    report.write_text(html.replace("</body>", DRIVER + "</body>"))
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    dom = subprocess.run(
        [browser, *flags, "--dump-dom", report.as_uri()], capture_output=True, text=True, timeout=120
    ).stdout
    assert "<title>true,true,true,3,</title>" in dom
    assert "&lt;/script&gt;" in dom and "Dominant input" in dom
