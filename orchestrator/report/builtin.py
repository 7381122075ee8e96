"""The built-in reports, declared as any plugin's would be."""

from orchestrator.model.folders import JUNIT
from orchestrator.plugin.hooks import hookimpl
from orchestrator.plugin.specs import ReporterSpec
from orchestrator.report import junit, summary_json


@hookimpl
def orchestrator_reporters() -> list[ReporterSpec]:
    return [
        ReporterSpec(summary_json.SUMMARY, summary_json.write),
        ReporterSpec(JUNIT, junit.write),
        ReporterSpec("report.html", "orchestrator.report.page:write"),
        ReporterSpec("summary.md", "orchestrator.report.markdown:write"),
        ReporterSpec("cases.csv", "orchestrator.report.spreadsheet:write", on_request=True),
    ]
