"""Interactions, grids and titles in files."""

import pytest

from nearkin import InputError, Recommender


def fitted(tmp_path, text, **options):
    (tmp_path / "table.csv").write_text(text, encoding="utf-8")
    return Recommender().fit(tmp_path / "table.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        "user,item,rating\n1,10,4.5\n1,20,5\n2,10,5\n",
        "userId,movieId,rating,timestamp\n1,10,4.5,9\n1,20,5,9\n2,10,5,9\n",
        "Rating;Product ID;Customer\n4,5;10;1\n5;20;1\n5;10;2\n",
        "1\t10\t4.5\t881250949\n1\t20\t5\t881250949\n2\t10\t5\t881250949\n",
        ",user,item,rating\n0,1,10,4.5\n1,1,20,5\n2,2,10,5\n",
        "1::10::4.5::881250949\n1::20::5::881250949\n2::10::5::881250949\n",
        "user,item,rating\n1.0,10,4.5\n1.0,20,5\n,20,1\n2.0,10,5\n",
        "user,item,rating\n1,10,4.5\n1,20,5\nNA,20,1\n2,NULL,1\n2,10,5\n",
        "user_id,product,product_id,user_rating\n1,tea,10,4.5\n1,tea,20,5\n2,tea,10,5\n",
        "Customer,StockCode,Rating (1-5)\n1,10,4.5\n1,20,5\n2,10,5\n",
        "user,10,20\n1,4.5,5\n2,5,\n",
        ",10,20\n1,4.5,5\n2,5,\n",
    ],
)
def test_one_table_saved_in_many_ways(tmp_path, text):
    expected = Recommender().fit({"user": [1, 1, 2], "item": [10, 20, 10], "rating": [4.5, 5, 5]})
    assert fitted(tmp_path, text).recommend().equals(expected.recommend())


def test_ids_are_kept_as_written(tmp_path):
    model = fitted(tmp_path, "user,item\n007,NA\n007,na\n7,NA\n7,1.50\nNan,1.5\nBo,1.5\nNULL,1.5\n\\N,NA\n")
    assert (model.summary_["users"], model.summary_["items"]) == (4, 4)
    assert model.recommend(7, n=1).row(0)[2] == "na"


@pytest.mark.parametrize("times", [(1700000003, 1700000001, 1700000002), ("2024-03-01", "2024-01-01", "2024-02-01")])
def test_a_third_column_of_times_is_not_ratings(tmp_path, times):
    model = fitted(tmp_path, "1,10,{}\n1,20,{}\n2,10,{}\n".format(*times))
    assert model.summary_["feedback"] == "clicks"
    assert "'2' is the time" in model.summary()


@pytest.mark.parametrize("header", ["kunde,artikel,note", "user,anime,watched"])
def test_a_list_under_unusual_names_is_not_taken_for_a_grid(tmp_path, header):
    rows = "".join(f"{user},{item},{(user + item) % 2}\n" for user in range(1, 9) for item in range(1, 9))
    with pytest.raises(InputError, match="-column"):
        fitted(tmp_path, f"{header}\n{rows}")


def test_differences_that_nobody_can_see_make_no_new_id(tmp_path):
    model = fitted(tmp_path, "user,item\n1,café noir\n2,cafe\u0301 noir\n3,café\u00a0noir \n")
    assert model.items_.tolist() == ["café noir"]


def test_the_textbook_grid(tmp_path):
    model = fitted(tmp_path, ",Alien,Brazil,Cube\nAnn,5,4,5\nBo,5,5,\nCy,?,1,2\n")
    assert model.summary_["interactions"] == 7
    assert model.recommend().select("user", "item").rows() == [("Bo", "Cube"), ("Cy", "Alien")]


@pytest.mark.parametrize(
    "titles",
    [
        "movieId,title,genres\n10,Alien,x\n20,Cube,y\n",
        "10|Alien|1979\n20|Cube|1997\n",
        "10::Alien::A|B\n20::Cube::A|C\n",
    ],
)
def test_a_file_of_titles(tmp_path, titles):
    (tmp_path / "titles.csv").write_text(titles)
    model = fitted(tmp_path, "userId,movieId\n1,10\n1,20\n2,10\n", titles=tmp_path / "titles.csv")
    assert model.recommend(2).select("item", "title", "because").row(0) == (20, "Cube", "you liked Alien")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("user,item,rating\n", "empty|no rows"),
        ("user,rating\n1,5\n2,4\n", "no item column"),
        ("user,item,rating\n1,1,5\n1,2,great\n2,1,3\n", "'great' in row 1"),
        ("user,item,date\n1,1,03/04/2020\n1,1,04/03/2020\n", "date-order"),
    ],
)
def test_bad_files_get_a_clear_error(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        fitted(tmp_path, text)
