import numpy as np
import polars as pl
import pytest
from report.pages import chromium, click_dot, opened, run

import nearkin

pytestmark = pytest.mark.browser

TRICKS = [
    "</script><script>window.ran=1</script>",
    "<svg onload=a()>",
    "<a href=x>y</a>",
    "<b>b</b>&amp;",
    "$x^2$ %{x} {{7}}",
    "<!--<script>",
]


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


def voter_lines(page, card="#map"):
    return [line.locator("td").all_inner_texts() for line in page.locator(f"{card} tr.voter").all()]


def marked(page, name):
    script = "name => document.querySelector('#map [data-figure]').data.find(trace => trace.meta === name)"
    trace = page.evaluate(script, name)
    return np.array([trace["x"], trace["y"]], float).T


@pytest.mark.parametrize("width", [1280, 375])
def test_clicking_a_row_shows_its_neighbours_and_their_vote(browser, width):
    spots = np.array([[0, 0], [3, 4], [6, 8], [12, 5], [20, 20], [23, 24], [30, 20], [20, 33]])
    kinds = ["dog", "dog", "horse", "dog", "horse", "horse", "horse", "horse"]
    pl.DataFrame({"height": spots[:, 0], "weight": spots[:, 1], "kind": kinds}).write_csv("pets.csv")
    run("fit", "pets.csv", "--target", "kind", "--textbook", "-k", 3, "--report", "pets.html")
    with opened(browser, "pets.html", width) as page:
        page.select_option("#map select", label="Row 7")
        dogs = page.evaluate("figures.row_map.data.find(trace => trace.name === 'dog').text")
        click_dot(page, 1, dogs.index("Row 0: dog"))
        page.locator("#map .says", has_text="Its kind is dog").wait_for()
        assert [line[:4] for line in voter_lines(page)] == [
            ["1", "dog", "33.3%", "5"],
            ["2", "horse", "33.3%", "10"],
            ["3", "dog", "33.3%", "13"],
        ]
        assert page.inner_text("#map .tally").split()[-4:] == ["dog", "66.7%", "horse", "33.3%"]
        np.testing.assert_array_equal(marked(page, "voters"), spots[1:4])
        np.testing.assert_allclose(np.linalg.norm(marked(page, "reach"), axis=1), 13, rtol=0.005)
        assert page.locator("#map .heatmaplayer image").count() == 1
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_pages_of_evaluate_and_explain(browser):
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"a": rng.normal(size=150), "b": rng.normal(size=150), "c": rng.choice(["x", "y"], 150)})
    table = table.with_columns(price=3 * table["a"] + rng.normal(size=150))
    table[:100].write_csv("old.csv"), table[100:].write_csv("new.csv")
    run("fit", "old.csv", "--target", "price", "--metric", "euclidean", "-k", 4)
    run("evaluate", "old.nearkin", "new.csv", "--report", "score.html")
    run("explain", "old.nearkin", "new.csv", "--row", "7,2", "--report", "why.html")
    model = nearkin.load("old.nearkin")
    with opened(browser, "score.html") as page:
        assert f"{model.evaluate(table[100:], 'price').score.rmse:.4g} on 50 rows" in page.inner_text("h1")
        assert page.locator("#predicted_against_actual .point").count() == 50
        worst = np.abs(model.predict(table[100:]) - table["price"][100:].to_numpy()).argmax()
        assert page.inner_text("#map option:checked") == f"Row {worst}"
    with opened(browser, "why.html", 375) as page:
        for case, row in enumerate([107, 102]):
            expected = model.explain(table[row])["row"].to_list()
            assert [int(line[0]) for line in voter_lines(page, f"#case-{case}")] == expected
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_an_axis_of_dates_stays_one_when_a_row_is_chosen(browser):
    days = np.datetime64("2020-01-01") + np.random.default_rng(0).permutation(30).astype("timedelta64[D]") * 40
    table = {"sold": days, "size": np.arange(30) % 7}
    nearkin.plot.report(nearkin.TableRegressor(3, textbook=True).fit(table, np.arange(30)), "dates.html")
    with opened(browser, "dates.html") as page:
        assert "2021" in " ".join(page.locator("#map .xtick text").all_text_contents())


def test_cell_text_stays_text(browser):
    rng = np.random.default_rng(0)
    codes = rng.integers(len(TRICKS), size=120)
    columns = {
        "id": [f"<i>{at}</i>" for at in range(120)],
        TRICKS[1]: codes + rng.normal(size=120),
        TRICKS[2]: np.take(TRICKS, rng.permutation(codes)),
        TRICKS[0]: np.take(TRICKS, codes),
    }
    pl.DataFrame(columns).write_parquet("tricks.parquet")
    run("fit", "tricks.parquet", "--target", TRICKS[0], "--positive", TRICKS[3], "--textbook", "-k", 5)
    run("explain", "tricks.nearkin", "tricks.parquet", "--row", "0-5", "--report", "tricks.html")
    with opened(browser, "tricks.html") as page:
        click_dot(page, 0, 0)
        assert page.evaluate("window.ran") is None
        assert page.locator("script").count() == 3
        markup = "[onload], main i, svg a, a:not([href^='#case'], .modebar-btn), svg tspan[style]"
        assert page.locator(markup).count() == 0
        assert set(TRICKS[1:]) <= set(page.locator("#map .legendtext").all_text_contents())
        assert set(TRICKS[1:]) <= set(page.locator("#confusion .xtick text").all_text_contents())
        assert page.text_content("#map .xtitle") == TRICKS[1]
        assert page.text_content("#calibration .xtitle") == f"Probability given to {TRICKS[3]}"
        assert TRICKS[0] in page.inner_text("h1") and TRICKS[1] in page.inner_text("#columns")
        assert page.locator("#case-0 .own td").nth(1).inner_text() == "<i>0</i>"
