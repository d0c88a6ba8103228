"""The monitors that the service runs. A new one is its folder and a line here."""

from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.engine.rules_file import read_rules
from wardcast.monitors.hemoglobin.monitor import HemoglobinMonitor
from wardcast.monitors.kidney.monitor import KidneyMonitor
from wardcast.monitors.magnesium.monitor import MagnesiumMonitor
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.tacrolimus.monitor import TacrolimusMonitor
from wardcast.settings import Settings

DEFAULT_MONITOR = "potassium"


def load_monitors() -> dict[str, Monitor]:
    """Each monitor by its name, with the site's settings."""
    monitors: list[Monitor] = [
        PotassiumMonitor(),
        KidneyMonitor(),
        TacrolimusMonitor(),
        HemoglobinMonitor(),
        MagnesiumMonitor(),
    ]
    site = read_rules(Settings().rules_file)
    codes = {code for monitor in monitors for code in monitor.spec.flag_types}
    site.check(codes, {monitor.spec.name: monitor.spec.checks for monitor in monitors})
    for monitor in monitors:
        monitor.adopt(site)
    return {monitor.spec.name: monitor for monitor in monitors}
