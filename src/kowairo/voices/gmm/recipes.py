"""Finding a recipe: by its name, or from what a library has recorded."""

from pathlib import Path
from typing import Any

import numpy as np

from kowairo.errors import LibraryError, UsageError
from kowairo.runtime.arrays import Array
from kowairo.voices.gmm.map_recipe import MapRecipe
from kowairo.voices.gmm.paper_recipe import PaperRecipe
from kowairo.voices.gmm.protocols import Recipe
from kowairo.voices.gmm.ubm_files import built_in, load


def recipe_named(name: str) -> Recipe:
    if name == "default":
        return MapRecipe(*built_in("default"))
    if name == "paper":
        return PaperRecipe()
    raise UsageError(f"There is no recipe {name!r}. The recipes are default and paper.")


def recorded_recipe(settings: Any, arrays: dict[str, Array], where: object) -> Recipe:
    """From a library or a background's file. All of it is checked here, before any use."""
    try:
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError
        if settings["name"] == "paper":
            options = {key: value for key, value in settings.items() if key != "name"}
            paper = PaperRecipe(**options, arrays=arrays)
            paper.bank([arrays["background"]])
            return paper
        recipe = MapRecipe(settings, arrays)
        recipe.check()
    except (LookupError, ValueError, TypeError, AttributeError):
        raise LibraryError(f"{where}: its background model is damaged") from None
    return recipe


def background_recipe(path: Path) -> Recipe:
    return recorded_recipe(*load(path), path)


def same_recipe(first: Recipe, second: Recipe) -> bool:
    return first.settings == second.settings and all(
        np.array_equal(array, second.arrays[name]) for name, array in first.arrays.items()
    )


def describe(recipe: Recipe) -> str:
    if isinstance(recipe, PaperRecipe):
        return repr(recipe)
    own = "" if same_recipe(recipe, recipe_named("default")) else ", on a background of its own"
    return f"the default recipe{own}"
