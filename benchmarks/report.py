"""Turns the output of `./dev bench --json` into the manual's table and chart.

usage: report.py CHART.png RESULTS.jsonl...

The table goes to standard output. It needs matplotlib.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

Row = dict[str, Any]
FAMILIES = ("scalar/", "batch/", "view/", "control/")
PEERS = {
    "adept": "Adept",
    "adol-c": "ADOL-C",
    "casadi": "CasADi",
    "cppad": "CppAD",
    "drjit": "Dr.Jit",
    "jax": "JAX",
    "pytorch": "PyTorch",
    "sacado": "Sacado",
}
# A scalar case records on every call, which CasADi does not.
REPLAYS_ONLY = {"casadi"}


@dataclass
class Case:
    name: str
    device: str
    rows: list[Row]

    def best(self, tool: str) -> Row | None:
        """On the CPU, plain C and we have one thread; a peer takes what it can."""
        ours = tool == "adtape"
        rows = [r for r in self.rows if r["tool"] == tool and not (ours and r["threads"] > 1)]
        return min(rows, key=lambda row: row["seconds"], default=None)

    def peers(self) -> list[Row]:
        return sorted(filter(None, map(self.best, PEERS)), key=lambda row: row["seconds"])

    def rival(self) -> Row | None:
        unlike = REPLAYS_ONLY if self.name.startswith("scalar/") else set()
        return next((row for row in self.peers() if row["tool"] not in unlike), None)


def place_of(case: Case) -> tuple[str, int]:
    return case.device, FAMILIES.index(case.name.split("/")[0] + "/")


def read_cases(paths: list[str]) -> list[Case]:
    cases: dict[tuple[str, str], Case] = {}
    for path in paths:
        for row in map(json.loads, Path(path).read_text(encoding="utf-8").splitlines()):
            if "seconds" in row and row["case"].startswith(FAMILIES):
                key = (row["case"], row["device"])
                cases.setdefault(key, Case(*key, [])).rows.append(row)
    return sorted(cases.values(), key=place_of)


def figure(number: float) -> str:
    return f"{float(f'{number:.3g}'):,g}"


def time_of(row: Row | None, key: str = "seconds") -> str:
    if not row or key not in row:
        return ""
    units = [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)]
    unit, size = next((u for u in units if row[key] >= u[1]), units[-1])
    return f"{figure(row[key] / size)} {unit}"


def print_table(cases: list[Case]) -> None:
    print("| Case | On | adtape | Over plain | Peers, over adtape | Floor | From host | First |")
    print("|---|---|--:|--:|---|--:|--:|--:|")
    for case in cases:
        ours, plain = case.best("adtape"), case.best("plain")
        if not ours:
            continue
        extra = next((row for row in case.rows if "host_seconds" in row), None)
        cells = [
            f"`{case.name}`",
            "GPU" if case.device == "cuda" else "CPU",
            time_of(ours),
            figure(ours["seconds"] / plain["seconds"]) if plain else "",
            ", ".join(
                f"{PEERS[row['tool']]} {figure(row['seconds'] / ours['seconds'])}"
                for row in case.peers()
            ),
            time_of(extra, "floor_seconds"),
            time_of(extra, "host_seconds"),
            ", ".join(filter(None, (time_of(extra, f"{k}_seconds") for k in ("cold", "cached")))),
        ]
        print("| " + " | ".join(cells) + " |")


def draw_chart(cases: list[Case], path: str) -> None:
    labels, ratios = [], []
    for case in cases:
        ours, rival = case.best("adtape"), case.rival()
        if ours and rival:
            device = "GPU" if case.device == "cuda" else "CPU"
            labels.append(f"{case.name}, {device} ({PEERS[rival['tool']]})")
            ratios.append(rival["seconds"] / ours["seconds"])
    chart = Figure(figsize=(8, 1 + 0.24 * len(labels)), layout="constrained")
    axes = chart.subplots()
    colours = ["#2a6fb0" if ratio >= 1 else "#c0492f" for ratio in ratios]
    bars = axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colours)
    axes.bar_label(bars, [figure(ratio) for ratio in ratios], padding=3, fontsize=8)
    axes.set_xscale("log")
    axes.set_xticks([0.25, 0.5, 1, 2, 4, 8], ["0.25", "0.5", "1", "2", "4", "8"])
    axes.minorticks_off()
    axes.set_xlim(min(*ratios, 1) / 1.6, max(ratios) * 1.6)
    axes.set_ylim(len(labels), -1)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.tick_params(axis="y", labelsize=8)
    axes.set_xlabel("The fastest peer's time over adtape's, for value and gradient")
    chart.savefig(path, dpi=110)


def main() -> None:
    chart, *paths = sys.argv[1:]
    cases = read_cases(paths)
    print_table(cases)
    draw_chart(cases, chart)


if __name__ == "__main__":
    main()
