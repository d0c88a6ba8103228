"""What a product's name says, and how much of each drug a dose of it holds."""

import csv
import gzip
import random
import re

import pytest

from tests.builders import at, given, order
from wardcast.record.catalog import DRUGS, drug_resembling, find_drugs
from wardcast.record.checks import check
from wardcast.record.courses import ingredients
from wardcast.record.products import Ingredient, Label, Strength, label_of
from wardcast.record.record import Record
from wardcast.record.regimens import Change, Regimen, under
from wardcast.record.timeline import Timeline

HCTZ = "hydrochlorothiazide"
DS_TABLET = "sulfamethoxazole 800 MG / trimethoprim 160 MG Oral Tablet"


def held(name, dose, unit):
    return {drug.name: amount for drug, amount in ingredients(check(order(0, dose, name, unit=unit), None, at(1)))}


@pytest.mark.parametrize(
    ("name", "dose", "unit", "expected"),
    [
        ("co-trimoxazole", 960, "mg", 160),
        ("co-trimoxazole", 480, "mg", 80),
        ("Cotrimoxazol", 1.92, "g", 320),
        ("co-trimoxazole", 160, "mg", 160),
        ("co-trimoxazole 960 mg", 1, "tablet", 160),
        ("co-trimoxazole 800/160", 1, "tablet", 160),
        ("Co-trimoxazole 160mg/800mg tablets", 960, "mg", 160),
        ("Co-trimoxazole 240 mg/5 mL suspension", 20, "mL", 160),
        ("trimethoprim/sulfamethoxazole 800-160 mg", 2, "tabs", 320),
        ("Cotrim forte", 1, "Tablette", 160),
        ("Bactrim DS", 1, "tablet", 160),
        ("Bactrim", 800, "mg", 160),
        ("Sulfamethoxazole-TMP DS", 160, "mg", 160),
        ("Sulfameth/Trimethoprim SS", 1, "tab", 80),
        (DS_TABLET, 960, "mg", 160),
        (DS_TABLET, 800, "mg", 160),
        (DS_TABLET, 480, "mg", 480),
        ("trimethoprim", 960, "mg", 960),
        ("Bactrim", 1, "tablet", None),
    ],
)
def test_co_trimoxazole_counts_as_its_trimethoprim_however_it_is_stated(name, dose, unit, expected):
    assert held(name, dose, unit) == {"trimethoprim": expected}


@pytest.mark.parametrize(
    ("name", "dose", "unit", "expected"),
    [
        (f"{HCTZ} 50 MG / spironolactone 25 MG", 2, "tablet", {HCTZ: 100, "spironolactone": 50}),
        (f"{HCTZ} 12.5 MG / lisinopril 20 MG", 20, "mg", {HCTZ: 12.5, "lisinopril": 20}),
        ("Lisinopril-HCTZ 20-12.5 mg", 1, "tab", {"lisinopril": 20, HCTZ: 12.5}),
        ("Lisinopril-HCTZ 20 mg", 1, "tab", {"lisinopril": None, HCTZ: None}),
        ("SPIRONO/HCTZ 50/25", 1, "tab", {"spironolactone": 50, HCTZ: 25}),
        ("HCTZ-TRIAMT 25-37.5 MG", 1, "tab", {"triamterene": 37.5, HCTZ: 25}),
        ("SMX-TMP 400-80 mg", 1, "tab", {"trimethoprim": 80}),
        ("Lotrel 10-40 capsule", 1, "capsule", {"benazepril": 40}),
        ("Exforge HCT 10/320/25", 1, "tab", {"valsartan": 320, HCTZ: 25}),
        ("Ramipril-ratiopharm comp. 5 mg/25 mg", 1, "Stk", {"ramipril": 5, HCTZ: 25}),
        ("Entresto 49/51 mg", 1, "tablet", {"sacubitril_valsartan": 100}),
        ("POT CL MICRO 20MEQ ER TAB", 2, "tab", {"potassium_chloride": 40}),
        ("D5 1/2NS with KCl 20 mEq/L", 500, "mL", {"potassium_chloride": 10}),
        ("KCl in 0.9% NaCl", 500, "mL", {"potassium_chloride": None}),
        ("Magnesium sulfate 50%", 2, "mL", {"magnesium_sulfate": 4.0573}),
        ("Kalinor Brausetabletten", 1, "Stk", {"potassium_citrate": 40}),
        ("Torasemid HEXAL 10 mg", 0.5, "tablet", {"torsemide": 5}),
    ],
)
def test_each_ingredient_has_its_own_strength(name, dose, unit, expected):
    assert held(name, dose, unit) == expected


def test_a_combination_stored_with_its_leading_ingredient_first_keeps_that_dose():
    assert held(f"spironolactone: {HCTZ} 50 MG / spironolactone 25 MG", 50, "mg")["spironolactone"] == 50
    assert held("Aldactazide 25/25", 50, "mg")["spironolactone"] == 50


@pytest.mark.parametrize("name", ["co-trimoxazole", "Bactrim", DS_TABLET])
def test_halving_a_combination_halves_what_it_holds(name):
    timeline = Timeline(Record([order(0, 960, name)]), at(1).timestamp())
    halved = under(timeline, Regimen(changes=(Change(action="halve", drug="trimethoprim"),)))
    assert [dose.amount for dose in halved.doses(halved.record.drugs, 0, at(30).timestamp())] == [160, 80]


def test_a_label_reads_back_from_its_own_name():
    draw = random.Random(17)
    drugs = [drug for drug in DRUGS.values() if drug.unit == "mg" and "sacubitril" not in drug.name]
    for _ in range(300):
        volume = draw.choice([None, 1, 5, 250])
        strengths = (Strength(draw.choice([0.5, 12.5, 40, 1000]), "mg", volume) for _ in range(3))
        label = Label(tuple(map(Ingredient, (drug.name for drug in draw.sample(drugs, draw.randint(1, 3))), strengths)))
        assert label_of(str(label)) == label


@pytest.mark.parametrize(
    "name",
    ["polymyxin B / trimethoprim Ophthalmic Solution", "diclofenac 1% gel", "tacrolimus ointment", "Voltaren Emulgel"],
)
def test_eye_drops_and_creams_give_no_systemic_dose(name):
    record = Record([check(order(0, 1, name, unit="application"), None, at(1)), given(0, 1, name, unit="g")])
    assert not record.drugs
    assert record.locally_applied


def test_a_gel_capsule_is_swallowed():
    assert Record([order(0, 200, "ibuprofen 200 mg soft gel capsule")]).drugs


@pytest.mark.parametrize(
    "name",
    [
        *("estriol", "spiramycin", "pen needles", "insulin pen needles", "OneTouch Ultra test strip", "K-Y jelly"),
        *("vitamin K tab", "calcium chloride", "potassium nitrate toothpaste", "digoxin immune fab", "rifamycine"),
    ],
)
def test_a_real_name_that_resembles_a_modelled_one_is_neither_taken_for_it_nor_refused(name):
    assert not find_drugs(check(order(0, drug=name), None, at(1)).drug)


@pytest.mark.parametrize("name", ["ramapril", "losartin", "furosamide", "eplernone", "spironolatcone", "Aldactome"])
def test_a_slip_of_the_pen_is_never_passed_over(name):
    assert drug_resembling(name)


def rxnorm_parts(name):
    """By RxNorm's own grammar: ingredients between slashes, each with any strength after it."""
    for part in re.sub(r"^\d+ HR | \[.*", "", name).split(" / "):
        words = part.lower().replace("ethacrynate", "ethacrynic acid").split()
        drug = DRUGS.get("_".join(words[:2])) or DRUGS.get(words[0])
        if drug:
            stated = re.search(r" ([\d.]+) MG(/ML)?\b", part)
            yield drug.name, stated and Strength(float(stated[1]), "mg", 1.0 if stated[2] else None)


def test_every_rxnorm_name_gives_its_modelled_ingredients_and_their_strengths(shared):
    with (shared / "data/rxnorm/antihypertensives.csv").open() as file:
        names = [(row["TTY"], row["STR"]) for row in csv.DictReader(file)]
    brands = {}
    for _, name in names:
        if match := re.search(r"\[(.*)\]", name):
            brands[match[1]] = dict.fromkeys(dict(rxnorm_parts(name)))
    modelled = 0
    for term_type, name in names:
        brand = max((each for each in brands if name.startswith(f"{each} ")), key=len, default=None)
        expected = brands[brand] if term_type == "SBDG" else dict(rxnorm_parts(name))
        label = label_of(name)
        found = {drug.name: strength for drug, strength in zip(label.drugs, label.strengths, strict=True)}
        if found.pop("sacubitril_valsartan", False) is None:
            found |= {"sacubitril": None, "valsartan": None}
        if "Dyazide" in name:  # it comes in one strength, which the catalog knows
            expected = {HCTZ: Strength(25, "mg"), "triamterene": Strength(37.5, "mg")}
        assert found == expected, name
        assert expected or not drug_resembling(name), name
        modelled += bool(expected)
    assert modelled >= 1371


def test_no_name_in_a_hospitals_tables_is_refused_or_taken_for_another_drug(shared):
    names = set()
    columns = {"hosp/pharmacy": "medication", "hosp/prescriptions": "drug", "hosp/emar": "medication"}
    for table, column in (columns | {"hosp/emar_detail": "product_description", "icu/d_items": "label"}).items():
        with gzip.open(shared / f"data/raw/mimic-iv/{table}.csv.gz", "rt") as file:
            names |= {row[column] for row in csv.DictReader(file) if row.get("linksto", "inputevents") == "inputevents"}
    # Any other name must hold the first letters of the drug that it is taken for.
    known_as = {
        "aciclovir": "acyclovir",
        "amphotericin": "ambisome",
        "ciclosporin": "cyclosporine",
        "phenytoin": "dilantin",
        "potassium_chloride": "kcl",
        "potassium_phosphate": "k phos|neutra-phos",
        "red_blood_cells": "rbc|red cells|whole blood|erytrocytes",
        "trimethoprim": "bactrim",
    }
    for name in names:
        drugs = find_drugs(name)
        assert drugs or not drug_resembling(name), name
        for drug in drugs:
            stem = r"\w* ".join(word[: 3 if index else 4] for index, word in enumerate(drug.name.split("_")))
            assert re.search(f"{stem}|{known_as.get(drug.name, stem)}", name, re.IGNORECASE), (name, drug.name)
    assert len(names) > 1000
