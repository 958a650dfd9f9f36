import argparse
import platform
import warnings
from importlib import import_module

from threadpoolctl import threadpool_info

PARTS = [
    "mixtures",
    "tables",
    "features",
    "speakers",
    "accuracy",
    "encoder",
    "tracking",
    "transcripts",
    "archive",
    "adaptation",
    "commands",
    "scale",
]

parser = argparse.ArgumentParser(
    "python -m benchmarks",
    description="Prints Markdown tables. All but mixtures and tables need KOWAIRO_CORPORA.",
)
parser.add_argument("parts", nargs="*", help=f"{', '.join(PARTS)}, or one table, as mixtures.fit")
warnings.simplefilter("ignore")
for part in parser.parse_args().parts or PARTS:
    name, _, only = part.partition(".")
    module = import_module(f"benchmarks.{name}")
    for table in [getattr(module, only)] if only else module.TABLES:
        table()
blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
print(f"\n{platform.machine()}, {blas['num_threads']} threads, BLAS for {blas.get('architecture')}")
