"""The monitors that the service runs. A new one is a model file, or else its folder and a line here."""

from collections.abc import Sequence
from pathlib import Path

from wardcast.inference.model import SettingError
from wardcast.monitors.drug_level.file import Specification
from wardcast.monitors.drug_level.model import VANCOMYCIN_FILE, DrugModel
from wardcast.monitors.drug_level.monitor import DrugLevelMonitor
from wardcast.monitors.engine.monitor import Monitor
from wardcast.monitors.engine.rules_file import read_rules
from wardcast.monitors.hemoglobin.monitor import HemoglobinMonitor
from wardcast.monitors.kidney.monitor import KidneyMonitor
from wardcast.monitors.magnesium.monitor import MagnesiumMonitor
from wardcast.monitors.potassium.monitor import PotassiumMonitor
from wardcast.monitors.tacrolimus.model import Kinetics
from wardcast.monitors.tacrolimus.monitor import TacrolimusMonitor
from wardcast.monitors.toml_file import fault_in, read_toml
from wardcast.settings import Settings

DEFAULT_MONITOR = "potassium"


def load_monitors(files: Sequence[Path] | None = None) -> dict[str, Monitor]:
    """Each monitor by its name, with the site's settings and, by default, its model files."""
    built_in: list[Monitor] = [
        PotassiumMonitor(),
        KidneyMonitor(),
        TacrolimusMonitor(),
        HemoglobinMonitor(),
        MagnesiumMonitor(),
        monitor_from_file(VANCOMYCIN_FILE),
    ]
    monitors = {monitor.spec.name: monitor for monitor in built_in}
    taken = monitors.keys() - {"tacrolimus", "vancomycin"}
    for path in Settings().monitor_files if files is None else files:
        monitor = monitor_from_file(path)
        if monitor.spec.name in taken:
            raise fault_in(path, SettingError("another monitor has this name", "monitor", "name"))
        monitors[monitor.spec.name] = monitor
        taken.add(monitor.spec.name)
    site = read_rules(Settings().rules_file)
    codes = {code for monitor in monitors.values() for code in monitor.spec.flag_types}
    site.check(codes, {name: monitor.spec.checks for name, monitor in monitors.items()})
    for monitor in monitors.values():
        monitor.adopt(site)
    return monitors


def monitor_from_file(path: Path) -> Monitor:
    file = read_toml(path, Specification)
    try:
        if file.model == "tacrolimus":
            return TacrolimusMonitor(kinetics=Kinetics.of(file))
        if file.served.name == "tacrolimus":
            raise SettingError('this name needs model = "tacrolimus". Choose another', "monitor", "name")
        return DrugLevelMonitor(DrugModel(file))
    except SettingError as error:
        raise fault_in(path, error) from None
