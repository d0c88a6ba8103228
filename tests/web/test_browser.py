"""The demo ward in Chromium. Each test changes only patients of its own."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from wardcast.demo.potassium import QUIET_PATIENTS, RISING

MARKUP = "<img src=x onerror=alert(1)>/'\"&amp;"


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def traces(page):
    """The last value of each line that Plotly has drawn."""
    page.wait_for_selector("#chart .js-plotly-plot .scatterlayer")
    return page.evaluate(
        "Object.fromEntries(document.querySelector('.js-plotly-plot').data.map(t => [t.name, t.y.at(-1)]))"
    )


def admit(api, patient_id, potassium, ward, minutes_ago=30):
    path, then = f"/v1/patients/{quote(patient_id, safe='')}", datetime.now(UTC) - timedelta(minutes=minutes_ago)
    api.put(path, json={"ward": ward}).raise_for_status()
    result = {"analyte": "potassium", "value": potassium, "unit": "mmol/L", "collected_at": then.isoformat()}
    api.post(f"{path}/labs", json=result).raise_for_status()


def test_a_pharmacist_finds_the_patient_at_risk_halves_the_dose_and_acknowledges_by_keyboard(page, demo):
    page.goto("/")
    page.get_by_label("Key").fill(demo.key)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="3B").press("Enter")
    page.wait_for_url("/?ward=3B")
    row(page, "risk of potassium above 5.5").get_by_role("link").first.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(RISING)

    page.get_by_label("Halve spironolactone").press("Space")
    expect(row(page, "Halve spironolactone")).to_be_visible()
    drawn = traces(page)
    assert drawn["Halve spironolactone"] < drawn["Forecast"]
    assert {"Earlier forecast", "Dose given", "Dose assumed", "Dose planned", "90% interval"} <= set(drawn)
    assert page.evaluate("document.querySelector('.js-plotly-plot')._context.showSendToCloud") is False
    expect(page.get_by_label("Halve spironolactone")).to_be_focused()

    page.get_by_role("button", name="Acknowledge").first.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("acknowledged")
    page.get_by_role("link", name="Ward list").press("Enter")
    expect(row(page, RISING)).to_contain_text("Acknowledged")
    page.get_by_role("link", name="Performance").press("Enter")
    expect(row(page, "Hyperkalemia predicted").get_by_role("cell").nth(2)).to_have_text("1")
    expect(page.get_by_role("heading", name="Calibration: high results")).to_be_visible()

    page.get_by_role("button", name="Sign out").press("Enter")
    page.wait_for_url("/sign-in")
    page.go_back()
    expect(page.get_by_label("Key")).to_be_visible()


def test_the_demos_link_opens_a_ward_that_tells_its_story_and_fits_a_tablet_and_paper(ward, demo):
    assert not [line for line in demo.output.splitlines() if demo.key in line and line.startswith("{")]
    for patient_id, told in [
        ("sim-02", "Give potassium chloride"),
        ("sim-03", "overdue"),
        ("sim-04", "hemolysed"),
        ("sim-05", "Switch trimethoprim"),
        ("sim-06", re.compile(r"Discharged.*overdue.*Test potassium now", re.DOTALL)),
        ("sim-tac-02", "See the dose advice"),
    ]:
        expect(row(ward, patient_id)).to_contain_text(told)
    assert row(ward, "No flag").count() >= QUIET_PATIENTS
    alerts = demo.client(demo.key).get("/v1/alerts", params={"patient_id": RISING}).json()["items"]
    [alert] = [alert for alert in alerts if alert["state"] != "closed"]
    assert alert["code"] == "hyperkalemia_predicted"
    expect(row(ward, RISING)).to_contain_text("5.4 mmol/L")
    assert datetime.now(UTC) - datetime.fromisoformat(alert["opened_at"]) > timedelta(hours=23)

    ward.set_viewport_size({"width": 768, "height": 1024})
    spills = (
        "[document.documentElement, ...document.querySelectorAll('.card')].some(e => e.scrollWidth > e.clientWidth)"
    )
    assert not ward.evaluate(spills)
    ward.emulate_media(media="print")
    expect(ward.get_by_role("columnheader", name="Notes")).to_be_visible()
    expect(ward.get_by_role("navigation", name="Wards")).to_be_hidden()


def test_sliders_recolour_the_explorer_and_a_third_parameter_resets_the_first(ward):
    ward.get_by_role("link", name="Model explorer").click()
    ward.get_by_role("link", name="Reset all").click()
    plasma, urine = ward.locator("#part-plasma"), ward.locator("#part-excreted")
    expect(plasma.locator("text").last).to_have_text("0.0%")
    ward.get_by_label("Glomerular filtration rate").press("Home")
    expect(plasma.locator("text").last).to_contain_text("+")
    expect(urine.locator("text").last).to_contain_text("−")
    more, less = (bytes.fromhex(part.locator("rect").get_attribute("fill")[1:]) for part in (plasma, urine))
    assert more[0] > more[2]
    assert less[0] < less[2]

    ward.get_by_label("Hour", exact=True).press("ArrowRight")
    expect(ward.locator("#plasma")).to_contain_text("At 14 h")
    ward.get_by_label("Basal medullary reabsorption").press("End")
    ward.get_by_label("Sodium intake").press("End")
    expect(ward.locator("#na_intake-value")).to_have_class("changed")
    expect(ward.locator("#egfr-value")).to_have_text("105")
    ward.get_by_role("button", name="Play").click()
    ward.clock.run_for(10_000)
    expect(ward.locator("#plasma")).to_contain_text("At 24 h")
    expect(ward).to_have_url(re.compile(r"hour=24\b"))


def test_a_tacrolimus_patient_has_troughs_advice_and_the_ensembles_waterfall(ward, demo):
    api, path, query = demo.client(demo.key), "/v1/patients/sim-tac-02", {"monitor": "tacrolimus"}
    [breakdown] = api.get(f"{path}/forecast", params=query).json()["breakdowns"]
    ward.get_by_role("link", name="sim-tac-02").click()
    expect(ward.locator("#advice")).to_contain_text(api.get(f"{path}/dose-advice", params=query).json()["summary"])
    expect(ward.locator("#evidence")).to_contain_text("not validated on real patients")
    bars = ward.get_by_role("table", name="SHAP").locator(".raises, .lowers").get_by_role("rowheader")
    expect(bars).to_have_text([part["name"] for part in breakdown["contributions"]], ignore_case=True)
    ward.get_by_label("As advised").check()
    expect(row(ward, "As advised")).to_be_visible()
    drawn = traces(ward)
    assert drawn["Forecast"] < 5 < next(level for name, level in drawn.items() if name.startswith("As advised"))


def test_a_hemoglobin_patient_has_a_twelve_week_forecast_and_a_dose_plan(ward):
    ward.get_by_role("link", name="sim-hb-01").click()
    expect(ward.locator("#outlook")).to_contain_text("In 12 weeks")
    expect(ward.locator("#advice")).to_contain_text("Reduce epoetin")
    expect(ward.locator("#advice").get_by_role("term")).to_have_text(["Weeks 1 to 4", "Weeks 5 to 8", "Weeks 9 to 12"])
    expect(ward.locator("#evidence")).to_contain_text("simulation only")
    ward.get_by_label("As advised").check()
    expect(row(ward, "As advised")).to_be_visible()
    drawn = traces(ward)
    assert 10 < next(level for name, level in drawn.items() if name.startswith("As advised")) < drawn["Forecast"]


def test_markup_in_an_id_a_ward_or_a_reason_stays_text_under_a_strict_policy(ward, demo):
    admit(demo.client(demo.key), MARKUP, 5.8, f"W{MARKUP}")
    policy = ward.reload().headers["content-security-policy"]
    assert "default-src 'none'; script-src 'self';" in policy
    assert "unsafe" not in policy
    ward.get_by_role("navigation", name="Wards").get_by_text(f"W{MARKUP}").click()
    expect(ward.get_by_role("heading", level=1)).to_have_text(f"Ward W{MARKUP}")
    ward.get_by_role("table").get_by_role("link", name=MARKUP).click()
    expect(ward.get_by_role("heading", level=1)).to_have_text(MARKUP)
    ward.get_by_label("Reason").first.fill(f"</q>{MARKUP}")
    ward.get_by_role("button", name="Override").first.click()
    expect(ward.locator("q")).to_have_text(f"</q>{MARKUP}")
    ward.get_by_text("Enter a result").click()
    ward.get_by_label("Value").fill("4,6")
    ward.get_by_label("Collected on").fill(f"{(now := datetime.now(ZoneInfo('Europe/Berlin'))):%Y-%m-%d}")
    ward.locator("#result-time").fill(f"{now:%H:%M}")
    ward.get_by_role("button", name=f"Save result for {MARKUP}").click()
    expect(ward.locator("#outlook")).to_contain_text(re.compile(r"Last result\s+4\.6"))
    expect(ward.locator("main img")).to_have_count(0)


def test_an_open_page_refreshes_says_when_it_cannot_and_closes_with_its_session(ward, demo):
    api, stale = demo.client(demo.key), ward.get_by_text("Out of date.")
    admit(api, "sim-new", 5.7, "ICU")
    expect(row(ward, "sim-new")).to_have_count(0)
    ward.clock.fast_forward(61_000)
    ward.get_by_role("link", name="sim-new").click()

    ward.get_by_label("Reason").first.fill("Seen at 5.7")
    admit(api, "sim-new", 6.6, "ICU", minutes_ago=5)
    order = {"drug": "ramipril", "dose": 5, "unit": "mg", "every_hours": 24, "start": datetime.now(UTC).isoformat()}
    api.post("/v1/patients/sim-new/orders", json=order).raise_for_status()
    ward.clock.fast_forward(61_000)
    expect(ward.get_by_role("heading", name="Potassium 6.6")).to_be_visible()
    expect(ward.get_by_label("Reason").first).to_have_value("Seen at 5.7")
    for region in ("#orders", "#replaces"):
        expect(ward.locator(region)).to_contain_text("ramipril", ignore_case=True)
    ward.get_by_label("Stop ramipril").check()
    expect(ward.locator("#compared")).to_contain_text("Stop ramipril")
    ward.get_by_role("button", name="Acknowledge").first.click()
    expect(ward.get_by_text("has worsened since you read it")).to_be_visible()
    assert "409" in ward.faults.pop()
    ward.wait_for_load_state()

    expect(stale).to_be_hidden()
    ward.context.set_offline(True)
    ward.clock.fast_forward(61_000)
    expect(stale).to_be_visible()
    ward.context.set_offline(False)
    ward.clock.fast_forward(11_000)
    expect(stale).to_be_hidden()
    ward.faults[:] = [fault for fault in ward.faults if "ERR_INTERNET_DISCONNECTED" not in fault]

    other = api.post("/v1/keys", json={"name": "night shift", "role": "read"}).json()["key"]
    ward.request.post("/sign-in", form={"key": other}, max_redirects=0)
    ward.clock.fast_forward(61_000)
    expect(ward.get_by_text("night shift (read)")).to_be_visible()
    ward.wait_for_load_state()

    ward.context.clear_cookies()
    ward.clock.fast_forward(61_000)
    expect(ward.get_by_label("Key")).to_be_visible()


def test_choosing_a_drug_fills_in_its_own_unit_route_and_weekdays_and_a_decimal_comma_is_kept(ward, demo):
    admit(demo.client(demo.key), "sim-form", 4.2, "ICU")
    ward.goto("/patients/sim-form")
    ward.get_by_text("Enter an order").click()
    form = ward.locator("#order")
    for drug, usual in [("epoetin", ["IU", "subcutaneous", "weekdays"]), ("tacrolimus", ["mg", "oral", "12"])]:
        form.get_by_label("Drug", exact=True).fill(drug)
        assert [form.locator(f"[name={name}]").input_value() for name in ("unit", "route", "every_hours")] == usual
        assert form.get_by_label("Wed").is_visible() == form.get_by_label("Wed").is_checked() == (drug == "epoetin")
    form.get_by_label("Dose", exact=True).press_sequentially("1,5")
    form.get_by_role("button").click()
    expect(ward.locator("#orders")).to_contain_text("1.5 mg oral twice daily")


def test_a_phone_and_paper_keep_ids_whole_and_reasons_and_the_schematic_readable(ward, demo):
    admit(demo.client(demo.key), "MRN-2026-0000123456", 5.9, "ICU")
    lines = "link => link.getClientRects().length"
    for media, width in [("screen", 375), ("print", 700)]:
        ward.emulate_media(media=media)
        ward.set_viewport_size({"width": width, "height": 800})
        ward.goto("/")
        assert ward.get_by_role("link", name="MRN-2026").evaluate(lines) == 1
        assert row(ward, "MRN-2026").locator(".reasons").bounding_box()["width"] > 120
        for path in ("/", "/opportunities", "/patients/sim-02", "/performance", "/explorer"):
            ward.goto(path)
            assert ward.evaluate("document.documentElement.scrollWidth") <= width, (media, path)
        assert ward.locator("#part-plasma text").first.bounding_box()["height"] >= 10
