import csv

import numpy as np
import pytest
from typer.testing import CliRunner

from wardcast.cli.commands.simulate import commands
from wardcast.errors import InputError

HEADER = "scenario,k_intake,na_intake,v_ecf,mr,hyperaldo,egfr,sodium,dose_mg,first_dose_min,interval_h,n_doses"
ROW = "usual,0.08,0.07,15000,1,0,60,140,25,480,24,3"


def rows_of(path):
    return list(csv.reader(path.read_text().splitlines()))


def simulate(scenarios, out):
    CliRunner().invoke(commands, ["--scenarios", str(scenarios), "--out", str(out)], catch_exceptions=False)
    return rows_of(out)


def saved(folder, *lines):
    (path := folder / "in.csv").write_text("\n".join(lines))
    return path


def test_the_reference_scenarios_give_the_reference_file(shared, tmp_path):
    ours = simulate(shared / "data/qsp/scenarios.csv", tmp_path / "out.csv")
    theirs = rows_of(shared / "data/qsp/trajectories.csv")
    assert ours[0] == theirs[0]
    assert [row[:2] for row in ours] == [row[:2] for row in theirs]
    gaps = np.abs(np.array(ours)[1:, 2:].astype(float) - np.array(theirs)[1:, 2:].astype(float)).max(axis=0)
    assert (gaps < [0.02, 1e-4, 0.04, 0.4]).all()


def test_semicolons_and_decimal_commas_give_the_same_file(tmp_path):
    clean = simulate(saved(tmp_path, HEADER, ROW), tmp_path / "clean.csv")
    lines = (line.replace(",", ";").replace(".", ",") for line in (HEADER.upper(), "", ROW))
    assert simulate(saved(tmp_path, *lines), tmp_path / "other.csv") == clean


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,0.08,0.07,15,1,0,60,140,25,480,24,3", "line 3, column v_ecf: 15 is outside 500 to 100,000 mL"),
        ("b,0.08,0.07,15000,1,0,,140,25,480,24,3", "line 3, column egfr: the cell is empty"),
        ("b,0.08,0.07,15000,1,0,60,140,25,480,24,2.5", "line 3, column n_doses"),
        ("b,0.08,0.07,15000,1,0,60,140,25,480,0,3", "line 3, column interval_h"),
        ("b,2,0.07,500,0,0,1,140,25,480,24,3", "line 3: The model has no solution"),
        (ROW, "line 3, column scenario: .* is on line 2 too"),
    ],
)
def test_a_bad_line_is_named_and_nothing_is_written(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        simulate(saved(tmp_path, HEADER, ROW, row), tmp_path / "out.csv")
    assert not (tmp_path / "out.csv").exists()


def test_the_scenarios_are_never_overwritten(tmp_path):
    path = saved(tmp_path, HEADER, ROW)
    with pytest.raises(InputError, match="overwrite"):
        simulate(path, path)
