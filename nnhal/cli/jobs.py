"""The commands, grouped by the job that they serve."""

from typing import Any

from typer.core import TyperGroup

JOBS = {
    "See what a model does on a platform": ("devices", "plan", "run"),
    "Test a driver": ("conform", "compare", "fuzz", "cases"),
    "Test an application's fallback": ("exec", "ndk"),
    "Study latency": ("predict", "calibrate", "simulate", "sweep", "explore"),
    "Edit files": ("schema",),
}


class ByJob(TyperGroup):
    """Its help has a section for each job."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, names in JOBS.items():
            summaries = (self.commands[name].get_short_help_str(limit=200) for name in names)
            with formatter.section(job):
                rows = zip((name.ljust(width) for name in names), summaries, strict=True)
                formatter.write_dl(list(rows))
