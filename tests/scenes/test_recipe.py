import inspect

import pytest

from scratchforge import InputError
from scratchforge.render import render
from scratchforge.scenes import Recipe, load_recipe


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("cuont = 3", "unknown key 'cuont'; did you mean 'count'"),
        ("[sensor]\nmonno = true", "sensor: unknown key 'monno'; did you mean 'mono'"),
        ("[view]\ntilt_deg = [20, 5]", r"view.tilt_deg: .*\[low, high\]"),
        ("size = 99999", "size: .* 4096"),
        ('finishes = ["velvet"]', "velvet"),
        ('finishes = ["brushed", "brushed"]', "duplicate name 'brushed'"),
        ('part = "missing.stl"', "missing.stl: no such file"),
        ('[lights]\nrigs = ["hdri"]', "hdri must be the path"),
        ("count = ", "line 1|end of document"),
        ("", "empty"),
    ],
)
def test_error_names_file_and_cause(tmp_path, text, expected_message):
    path = tmp_path / "recipe.toml"
    path.write_text(text)
    with pytest.raises(InputError, match=expected_message) as error_info:
        load_recipe(path)
    assert "recipe.toml" in str(error_info.value)
    assert "\n" not in str(error_info.value)


def test_paths_resolve_relative_to_recipe(tmp_path):
    (tmp_path / "scratches.json").write_text('{"width_px": [3, 4]}')
    (tmp_path / "recipe.toml").write_text('scratches = "scratches.json"')
    assert load_recipe(tmp_path / "recipe.toml").scratches.width_px == (3, 4)


def test_keyword_arguments_merge_over_file(tmp_path):
    (tmp_path / "recipe.toml").write_text("count = 5\nseed = 3\n[labels]\nwiden_px = 4")
    recipe = load_recipe(tmp_path / "recipe.toml", count=7, size="96x64", labels={"policy": "widened"})
    assert (recipe.count, recipe.seed, recipe.size) == (7, 3, (96, 64))
    assert (recipe.labels.policy, recipe.labels.widen_px) == ("widened", 4)


@pytest.mark.parametrize("function", [load_recipe, render])
def test_every_recipe_key_is_keyword_argument(function):
    assert set(Recipe.model_fields) <= set(inspect.signature(function).parameters)


@pytest.mark.parametrize("part", ["blade", "plate", "facet"])
def test_recipe_round_trips_through_dict(part):
    recipe_dict = load_recipe(part=part).to_dict()
    assert Recipe.parse(recipe_dict).to_dict() == recipe_dict
    assert load_recipe(**recipe_dict).to_dict() == recipe_dict


def test_sweep_names_each_finish_variant():
    recipe = load_recipe(finishes=["ground"], sweep={"colour": [0.2], "metallic": [0, 1]})
    assert [finish.name for finish in recipe.all_finishes] == [
        "ground colour=0.2/0.2/0.2 metallic=0.0",
        "ground colour=0.2/0.2/0.2 metallic=1.0",
    ]
