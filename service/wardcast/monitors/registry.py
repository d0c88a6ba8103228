"""The monitors that the service runs. A new one is its folder and a line here."""

from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.hemoglobin.monitor import HemoglobinMonitor
from wardcast.monitors.kidney.monitor import KidneyMonitor
from wardcast.monitors.magnesium.monitor import MagnesiumMonitor
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.tacrolimus.monitor import TacrolimusMonitor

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
    return {monitor.spec.name: monitor for monitor in monitors}
