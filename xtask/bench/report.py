"""The results of a race as a Markdown table and an SVG chart."""

import re
from dataclasses import dataclass
from html import escape
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple


class Figures(NamedTuple):
    """Seconds, seconds and bytes."""

    warm: float
    cold: float
    memory: float


class Heat(NamedTuple):
    """One model on one number of threads."""

    plugin: Figures
    own: Figures
    """The format's own runtime."""
    openvino: Figures | None = None

    def faster_peer(self) -> Figures:
        """The better of each figure."""
        return Figures(*map(min, self.own, self.openvino or self.own))


@dataclass
class Row:
    model: str
    has_real_inputs: bool
    single: Heat
    multi: Heat

    def ratios(self) -> list[float]:
        """Speed-ups over the faster peer and the format's own, on several threads and cold; the share of memory."""
        ours, own, peer = self.single.plugin, self.single.own, self.single.faster_peer()
        multi = self.multi.faster_peer().warm / self.multi.plugin.warm
        return [
            peer.warm / ours.warm,
            own.warm / ours.warm,
            multi,
            peer.cold / ours.cold,
            ours.memory / own.memory,
        ]


def header(threads: int, own: str) -> str:
    titles = ["Model", "Warm ms", "Speed-up", f"Over {own}", f"On {threads} threads", "Cold ms", "Speed-up", "MiB"]
    return f"| {' | '.join(titles)} | Of {own}'s |\n|---|{'--:|' * len(titles)}"


def line(row: Row) -> str:
    ours, (warm, own, multi, cold, memory) = row.single.plugin, row.ratios()
    marks = ("" if row.has_real_inputs else " †") + ("" if row.single.openvino else " ‡")
    return (
        f"| `{row.model}`{marks} | {ours.warm * 1e3:.2f} | {warm:.2f} | {own:.2f} | {multi:.2f} "
        f"| {ours.cold * 1e3:.1f} | {cold:.2f} | {ours.memory / 2**20:.1f} | {memory:.2f} |"
    )


def footer(rows: list[Row]) -> str:
    columns = zip(*(row.ratios() for row in rows), strict=True)
    warm, own, multi, cold, memory = (f"**{geometric_mean(column):.2f}**" for column in columns)
    return f"| **Geometric mean** | | {warm} | {own} | {multi} | | {cold} | | {memory} |"


def chart(rows: list[Row], cpu: str) -> str:
    left, span, top, pitch = 290, 400, 50, 22
    rows = sorted(rows, key=lambda row: -row.ratios()[0])
    unit, bottom = span / max(rows[0].ratios()[0], 1), top + pitch * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 750 {bottom + 30}" font-family="sans-serif" '
        'font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="12" y="26">Speed-up over the faster of LiteRT and OpenVINO, one thread, {escape(cpu)}</text>',
    ]
    for index, row in enumerate(rows):
        y, speedup = top + index * pitch, row.ratios()[0]
        parts += [
            f'<text x="{left - 8}" y="{y + 13}" text-anchor="end">{escape(row.model)}</text>',
            f'<rect x="{left}" y="{y}" width="{speedup * unit:.0f}" height="16" fill="#3b76af"/>',
            f'<text x="{left + max(speedup, 1) * unit + 6:.0f}" y="{y + 13}">{speedup:.2f}</text>',
        ]
    return "\n".join(
        [
            *parts,
            f'<path d="M{left + unit:.0f} {top - 6}V{bottom + 2}" stroke="black" stroke-dasharray="4 3"/>',
            f'<text x="{left + unit:.0f}" y="{bottom + 18}" text-anchor="middle">The faster peer</text>',
            "</svg>\n",
        ]
    )


def replace_section(page: Path, name: str, text: str) -> None:
    """Puts `text` between the page's two comments of this name."""
    marker = f"<!-- {name} -->"
    updated, count = re.subn(f"(?s){marker}.*{marker}", lambda _: f"{marker}\n{text}\n{marker}", page.read_text())
    if count != 1:
        raise SystemExit(f"{page} lacks its two {marker} lines")
    page.write_text(updated)
