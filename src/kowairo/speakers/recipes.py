"""Finding a recipe: by its name, or from what a library has recorded."""

from typing import Any

import numpy as np

from kowairo.arrays import Array
from kowairo.errors import UsageError
from kowairo.speakers.adapted import AdaptedRecipe
from kowairo.speakers.background import built_in
from kowairo.speakers.paper import PaperRecipe
from kowairo.speakers.recipe import Recipe


def recipe_named(name: str) -> Recipe:
    if name == "default":
        return AdaptedRecipe(*built_in("default"))
    if name == "paper":
        return PaperRecipe()
    raise UsageError(f"There is no recipe {name!r}. The recipes are default and paper.")


def recorded_recipe(settings: dict[str, Any], arrays: dict[str, Array]) -> Recipe:
    if settings["name"] == "paper":
        options = {key: value for key, value in settings.items() if key != "name"}
        return PaperRecipe(**options, arrays=arrays)
    return AdaptedRecipe(settings, arrays)


def same_recipe(first: Recipe, second: Recipe) -> bool:
    return first.settings == second.settings and all(
        np.array_equal(array, second.arrays[name]) for name, array in first.arrays.items()
    )


def describe(recipe: Recipe) -> str:
    return repr(recipe) if isinstance(recipe, PaperRecipe) else "the default recipe"
