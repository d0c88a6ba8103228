"""Peak memory of `wardcast convert` on a sample and on ten times as many patients. Run it from a clone.

python -m benchmarks.convert ../shared/data
"""

import gzip
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

MOST_GROWTH = 1.1
# The peak that the kernel reports to a parent includes the parent's own, so the command reports for itself.
MEASURED = """
import atexit, time, wardcast.cli
atexit.register(lambda: print(open("/proc/self/status").read(), "CPU:", time.process_time()))
wardcast.cli.main()
"""
COLUMN_MAP = """[[table]]
file = "*.csv"
[table.columns]
""" + "".join(f'{name} = "{name}"\n' for name in ("patient_id", "time", "kind", "code", "value", "unit"))


def mimic(data, folder, copies):
    for table in (data / "raw/mimic-iv").rglob("*.gz"):
        header, _, rows = gzip.decompress(table.read_bytes()).decode().partition("\n")
        many = [re.sub(r"\b100(?=\d{5}\b)", str(100 + n), rows) for n in range(copies if "subject_id" in header else 1)]
        (folder / table.stem).write_text("".join([header, "\n", *many]))


def challenge(year):
    def write(data, folder, copies):
        files = sorted((data / f"raw/physionet-{year}").iterdir()) * 20 * copies
        for number, file in enumerate(files):
            (folder / re.sub(r"\d+", f"{number:06}", file.name)).write_bytes(file.read_bytes())

    return write


def table(data, folder, copies):
    header, *rows = (data / "cohort/events.csv").read_text().splitlines(keepends=True)[:20_000]
    with (folder / "site.csv").open("w") as file:
        file.write(header)
        file.writelines(f"{n}{row}" for n in range(copies) for row in rows)
    (folder / "map.toml").write_text(COLUMN_MAP)
    return ["--map", folder / "map.toml"]


def fhir(data, folder, copies):
    for file in (data / "fhir-mimic").iterdir():
        with (folder / file.name).open("w") as out:
            for n in range(1 if file.stem == "Medication" else copies):
                # Medication is shared by all patients, so references to it keep their ids.
                ids = r"(?<!Medication/)\b[0-9a-f]{2}(?=[0-9a-f]{6}-[0-9a-f]{4}-)"
                text = file.read_text()
                out.write(text if file.stem == "Medication" else re.sub(ids, rf"\g<0>{n}", text))


def hl7v2(data, folder, copies):
    """One log of a laboratory's feed: five reports for each patient."""
    report = (data / "messages/hl7-oru-r01-potassium.hl7").read_text().strip()
    with (folder / "feed.hl7").open("w") as out:
        for n in range(500 * copies):
            day, patient = divmod(n, 100 * copies)
            own = {"1076943130": patient, "2914785070": f"N{patient}", "3529823179": f"P{n}", "2427424202": f"F{n}"}
            own |= {"20200508": 20200508 + day, "|7|T|": f"|{n}|P|"}
            message = report
            for written, value in own.items():
                message = message.replace(written, str(value))
            out.write(message + "\n")


def measure(source_format, write, data, copies):
    """Peak memory in MB, and CPU seconds."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "in")
        folder.mkdir()
        options = write(data, folder, copies) or []
        out = Path(name, "out.csv")
        command = [sys.executable, "-c", MEASURED, "convert", folder, "--from", source_format, "--out", out, *options]
        settings = os.environ | {"TMPDIR": name, "WARDCAST_TIMEZONE": "UTC"}
        said = subprocess.run(command, capture_output=True, text=True, env=settings).stdout
        peak_kb, seconds = (float(re.search(rf"{label}:\s*([\d.]+)", said)[1]) for label in ("VmHWM", "CPU"))
        with out.open() as written:
            return sum(1 for _ in written) - 1, peak_kb / 1024, seconds


if __name__ == "__main__":
    writers = {"mimic-iv": mimic, "table": table, "fhir": fhir, "hl7v2": hl7v2}
    writers |= {f"physionet-{year}": challenge(year) for year in (2012, 2019)}
    for source_format in sys.argv[2:] or writers:
        small, large = (measure(source_format, writers[source_format], Path(sys.argv[1]), n) for n in (1, 10))
        runs = "; ".join(f"{rows:,} rows, {memory:.0f} MB, {seconds:.1f} s" for rows, memory, seconds in (small, large))
        print(f"{source_format}: {runs}; memory ratio {large[1] / small[1]:.2f} (at most {MOST_GROWTH})", flush=True)
