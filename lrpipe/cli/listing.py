"""The list of commands in `--help`, grouped by job."""

from typing import Any

from typer.core import TyperGroup

_JOBS = {
    "Build a model": ("init", "check", "run"),
    "Use it": ("predict", "forecast", "evaluate"),
    "Choose among runs": ("compare", "ui", "promote", "sync"),
}


class ByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, names in _JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), self.commands[name].get_short_help_str(200)) for name in names])
