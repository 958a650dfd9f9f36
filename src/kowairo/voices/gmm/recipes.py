"""The table of recipes. A library records its own by the name here."""

from pathlib import Path
from typing import Any

import numpy as np

from kowairo.errors import LibraryError, UsageError
from kowairo.runtime.arrays import Array
from kowairo.voices.gmm import ubm_files
from kowairo.voices.gmm.map_recipe import MapRecipe
from kowairo.voices.gmm.paper_recipe import PaperRecipe
from kowairo.voices.gmm.protocols import Recipe

RECIPES: dict[str, type[Recipe]] = {"default": MapRecipe, "paper": PaperRecipe}


def recipe_named(name: str) -> Recipe:
    if name not in RECIPES:
        raise UsageError(f"There is no recipe {name!r}. The recipes are {', '.join(RECIPES)}.")
    return RECIPES[name].built_in()


def recorded_recipe(settings: Any, arrays: dict[str, Array], where: object) -> Recipe:
    """From a library or a UBM's file. All of it is checked here, before any use."""
    try:
        if (name := settings["name"]) not in RECIPES:
            raise LibraryError(f"{where}: this kowairo has no recipe {name!r}. Upgrade kowairo.")
        if all(np.isfinite(array).all() for array in arrays.values()):
            return RECIPES[name].recorded(settings, arrays)
    except LookupError, ValueError, TypeError, AttributeError:
        pass
    raise LibraryError(f"{where}: its background model is damaged")


def background_recipe(path: Path) -> Recipe:
    return recorded_recipe(*ubm_files.load(path), path)


def same_recipe(first: Recipe, second: Recipe) -> bool:
    return first.settings == second.settings and all(
        np.array_equal(array, second.arrays[name]) for name, array in first.arrays.items()
    )
