"""Turns the output of `./dev bench --json` into the manual's tables and chart.

usage: report.py CHART.png RESULTS.jsonl...

The tables go to standard output. It needs matplotlib. If a tool has several rows for the same
form, layout and threads, the one in the last file counts.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

Row = dict[str, Any]
FAMILIES = ("scalar/", "batch/", "view/", "control/")
DEVICES = {"cpu": "CPU", "cuda": "GPU"}
NATURAL = "adtape-natural"
OURS = ("adtape", NATURAL)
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
# A scalar case records on every call, which CasADi does not. There it is shown beside the others.
REPLAYS_ONLY = {"casadi"}
# The keys that say why a row has no time, and how the tables put it.
OUTCOMES = {"error": "failed", "cannot_run": "cannot run", "missing": "missing"}
# A tool that is missing for one of these reasons was never part of the case.
NOT_ENTERED = ("no GPU", "the case is not written in it")
LEFT_OUT = "These forms did not compile in time, or did not run"
WIN, LOSS = "#2a6fb0", "#c0492f"


@dataclass
class Case:
    name: str
    device: str
    rows: list[Row]

    def of(self, *tools: str) -> list[Row]:
        """On the CPU, the baselines and we have one thread; a peer takes what it can."""
        return [
            row
            for row in self.rows
            if row["tool"] in tools and (row["threads"] == 1 or row["tool"] in PEERS)
        ]

    def best(self, *tools: str) -> Row | None:
        return fastest(self.of(*tools))

    def ours(self) -> Row | None:
        """Our fastest form, which may be the natural one."""
        return self.best(*OURS)

    def peers(self) -> list[Row]:
        return sorted(filter(None, map(self.best, PEERS)), key=lambda row: row["seconds"])

    def rival(self) -> Row | None:
        """The fastest peer that does the same work as we do."""
        return next((row for row in self.peers() if row is not self.replaying_peer()), None)

    def replaying_peer(self) -> Row | None:
        return self.best(*REPLAYS_ONLY) if self.name.startswith("scalar/") else None

    def label(self) -> list[str]:
        return [f"`{self.name}`", DEVICES[self.device]]


def fastest(rows: list[Row]) -> Row | None:
    return min((r for r in rows if "seconds" in r), key=lambda row: row["seconds"], default=None)


def identity(row: Row) -> tuple[Any, ...]:
    """A peer in Python chooses its form, layout and threads anew in each run."""
    if row["tool"] in ("drjit", "jax", "pytorch"):
        return (row["tool"],)
    return row["tool"], row.get("form"), row.get("layout"), row["threads"]


def read_cases(paths: list[str]) -> list[Case]:
    rows: dict[tuple[str, str], dict[tuple[Any, ...], Row]] = {}
    for path in paths:
        for row in map(json.loads, Path(path).read_text(encoding="utf-8").splitlines()):
            if "error" in row:
                row.pop("seconds", None)
            if row["case"].startswith(FAMILIES) and row.get("missing") not in NOT_ENTERED:
                rows.setdefault((row["case"], row["device"]), {})[identity(row)] = row
    cases = [Case(*key, list(found.values())) for key, found in rows.items()]
    return sorted(cases, key=lambda c: (c.device, FAMILIES.index(c.name.split("/")[0] + "/")))


def figure(number: float) -> str:
    return f"{float(f'{number:.3g}'):,g}"


def time_of(row: Row | None, key: str = "seconds") -> str:
    if not row or key not in row:
        return ""
    units = [("s", 1.0), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)]
    unit, size = next((u for u in units if row[key] >= u[1]), units[-1])
    return f"{figure(row[key] / size)} {unit}" if row[key] else "0"


def outcome_of(row: Row) -> str:
    """The key that says why the row has no time, or "" if there is none."""
    return next((key for key in OUTCOMES if key in row), "")


def time_or_outcome(rows: list[Row]) -> str:
    outcomes = [OUTCOMES[key] for key in map(outcome_of, rows) if key]
    return time_of(fastest(rows)) or next(iter(outcomes), "")


def ratio(row: Row | None, base: Row | None) -> str:
    return figure(row["seconds"] / base["seconds"]) if row and base else ""


def peer_name(row: Row, ours: Row | None) -> str:
    """With its threads, if it had another number than we had."""
    differs = row["threads"] != (ours["threads"] if ours else 1)
    return PEERS[row["tool"]] + (f" ({row['threads']} threads)" if differs else "")


def peer_cell(row: Row, ours: Row | None) -> str:
    """The peer's time over ours, in bold if we lose; its own time if we have none."""
    if not ours:
        return f"**{peer_name(row, ours)} {time_of(row)}**"
    cell = f"{peer_name(row, ours)} {ratio(row, ours)}"
    return f"**{cell}**" if row["seconds"] < ours["seconds"] else cell


def print_table(columns: dict[str, str], lines: list[list[str]]) -> None:
    """`columns` maps each heading to its alignment. A table with no lines is left out."""
    if lines:
        for cells in [list(columns), list(columns.values()), *lines]:
            print("| " + " | ".join(cells) + " |")
        print()


def times_line(case: Case) -> list[str]:
    ours, rival = case.ours(), case.rival()
    return [
        *case.label(),
        time_or_outcome(case.of(*OURS)),
        time_or_outcome(case.of(NATURAL)),
        ratio(ours, case.best("plain")),
        ratio(ours, case.best("simd")),
        peer_cell(rival, ours) if rival else "",
        ", ".join(peer_cell(row, ours) for row in case.peers() if row is not rival),
        time_of(ours, "prepare_seconds"),
        time_of(case.best(NATURAL), "prepare_seconds"),
        time_of(rival, "prepare_seconds"),
    ]


def print_times(cases: list[Case]) -> None:
    columns = {
        "Case": "---",
        "On": "---",
        "adtape": "--:",
        "Natural form": "--:",
        "Over plain": "--:",
        "Over simd": "--:",
        "Fastest peer, over adtape": "---",
        "Other peers": "---",
        "Record and compile": "--:",
        "Natural form's": "--:",
        "Fastest peer's": "--:",
    }
    print_table(columns, [times_line(case) for case in cases if case.of(*OURS)])


def print_rows_without_a_time(cases: list[Case]) -> None:
    def line(case: Case, row: Row, key: str) -> list[str]:
        tool = PEERS.get(row["tool"], f"`{row['tool']}`")
        form = f" ({row['form']})" if "form" in row else ""
        reason = " ".join(row[key].replace("|", "\\|").split())
        return [*case.label(), tool + form, f"{OUTCOMES[key].capitalize()}: {reason}"]

    lines = [line(c, row, key) for c in cases for row in c.rows if (key := outcome_of(row))]
    lines += [
        [*case.label(), f"{PEERS[row['tool']]} ({row['left_out']})", LEFT_OUT]
        for case in cases
        for row in case.rows
        if "left_out" in row
    ]
    unique = [cells for k, cells in enumerate(lines) if cells not in lines[:k]]
    print_table(dict.fromkeys(("Case", "On", "Tool", "Why it has no time"), "---"), unique)


def print_all_threads(cases: list[Case]) -> None:
    lines = []
    for case in cases:
        ours = fastest([row for row in case.rows if row["tool"] in OURS and row["threads"] > 1])
        if ours and (rival := case.rival()):
            lines.append([f"`{case.name}`", time_of(ours), peer_cell(rival, ours)])
    columns = {"Case": "---", "adtape on all cores": "--:", "Fastest peer, over that": "---"}
    print_table(columns, lines)


def print_gpu_figures(cases: list[Case]) -> None:
    keys = ("floor_seconds", "host_seconds", "cold_seconds", "cached_seconds")
    lines = [
        [f"`{case.name}`", *(time_of(row, key) for key in keys)]
        for case in cases
        if (row := next((row for row in case.rows if "host_seconds" in row), None))
    ]
    headings = ("Floor", "From host", "First result", "First result, cached")
    print_table({"Case on the GPU": "---"} | dict.fromkeys(headings, "--:"), lines)


def draw_panel(axes: Axes, cases: list[Case], height: int) -> list[float]:
    """Draws a bar for each case, a ring for its natural form, and a cross for a peer that only
    replays. Returns the ratios drawn."""
    labels, drawn = [], []
    for y, case in enumerate(cases):
        ours, natural, rival = case.ours(), case.best(NATURAL), case.rival()
        assert rival
        labels.append(f"{case.name}: {peer_name(rival, ours)}")
        if not ours:
            axes.text(1, y, "adtape has no time ", color=LOSS, fontsize=8, ha="right", va="center")
            continue
        lead = rival["seconds"] / ours["seconds"]
        drawn.append(lead)
        axes.barh(y, lead - 1, left=1, height=0.7, color=WIN if lead >= 1 else LOSS)
        # The figures stand in a column of their own, clear of the rings.
        place = axes.get_yaxis_transform()
        axes.text(1.02, y, figure(lead), transform=place, fontsize=8, va="center")
        if natural and natural is not ours:
            drawn.append(rival["seconds"] / natural["seconds"])
            axes.plot(drawn[-1], y, "o", color="black", markerfacecolor="white", markersize=4)
        if replaying := case.replaying_peer():
            drawn.append(replaying["seconds"] / ours["seconds"])
            axes.plot(drawn[-1], y, "x", color="black", markersize=4)
    axes.set_yticks(range(len(labels)), labels, fontsize=8)
    axes.set_ylim(height - 0.3, -0.7)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(axis="x", color="0.88")
    axes.set_axisbelow(True)
    return drawn


def draw_chart(cases: list[Case], path: str) -> None:
    """One panel for each device, side by side, on the same logarithmic scale."""
    panels: dict[str, list[Case]] = {}
    for case in cases:
        if case.rival() and case.of(*OURS):
            panels.setdefault(DEVICES[case.device], []).append(case)
    if not panels:
        sys.exit("report.py: no case has a peer's time, so there is no chart")
    height = max(map(len, panels.values()))
    chart = Figure(figsize=(1 + 5 * len(panels), 1.3 + 0.22 * height), layout="constrained")
    all_axes = chart.subplots(1, len(panels), sharex=True, squeeze=False)[0]
    ratios = [1.0]
    for axes, (device, members) in zip(all_axes, panels.items(), strict=True):
        axes.set_title(device, fontsize=10)
        axes.set_xscale("log")
        ratios += draw_panel(axes, members, height)
    low, high = min(*ratios, 0.25) / 1.3, max(*ratios, 2) * 1.3
    factors = (1,) if high / low > 3000 else (1, 3)
    ticks = [t for e in range(-6, 4) for f in factors if low <= (t := f * 10.0**e) <= high]
    for axes in all_axes:
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks], fontsize=8)
        axes.minorticks_off()
        axes.set_xlim(low, high)
    chart.supxlabel(
        "The fastest peer's time over adtape's, for value and gradient. Below 1, adtape loses.\n"
        "A ring is the same for the form that a user would first write.\n"
        "A cross is for CasADi, which replays a graph where the others record on every call.",
        fontsize=9,
    )
    chart.savefig(path, dpi=110)


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    chart, *paths = sys.argv[1:]
    cases = read_cases(paths)
    print_times(cases)
    print_rows_without_a_time(cases)
    print_all_threads(cases)
    print_gpu_figures(cases)
    draw_chart(cases, chart)


if __name__ == "__main__":
    main()
