from itertools import chain

from typer.testing import CliRunner

from tests.builders import at, encounter, lab
from wardcast.analysis.backtest.burden import replay_alerts
from wardcast.analysis.backtest.cohort import Cohort
from wardcast.cli import app
from wardcast.services.operations import rounds

VALUES = [4.2, 3.4, 3.8, 3.3, 3.1, 2.8, 4.0, 5.7, 4.9]
DRAWS = [(lab(5 + 24 * day, 90, "egfr"), lab(5 + 24 * day, value)) for day, value in enumerate(VALUES)]
EVENTS = [encounter(0), *chain(*DRAWS), encounter(240, "discharge")]


def test_the_replay_counts_the_alerts_that_the_service_opens(sqlite_site):
    cohort = Cohort()
    for event in EVENTS:
        cohort.add("p1", "e1", event)
        sqlite_site.hours = ((getattr(event, "at", None) or event.collected_at) - at(0)).total_seconds() / 3600
        rounds.run_round(sqlite_site.app, rounds.latest_round(sqlite_site.app))
        sqlite_site.send("p1", event)
    burden = replay_alerts(cohort, workers=1)
    loud = [alert for alert in sqlite_site.alerts() if any(step["severity"] != "info" for step in alert["history"])]
    assert burden.loud() == len(loud) == 2
    assert (burden.days, burden.totals["crossings"], burden.totals["critical results alerted"]) == (10, 3, 1)


def test_the_command_prints_the_burden_beside_the_threshold_rule(tmp_path):
    rows = [f"p1,e1,{at(24 * day).isoformat()},lab,potassium,{value},mmol/L" for day, value in enumerate(VALUES)]
    (tmp_path / "events.csv").write_text("\n".join(["patient_id,encounter_id,time,kind,code,value,unit", *rows]))
    printed = CliRunner().invoke(app, ["backtest", str(tmp_path / "events.csv"), "--alerts"], catch_exceptions=False)
    assert "0.67 times" in " ".join(printed.stdout.split())
