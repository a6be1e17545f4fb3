"""An MLflow model folder with no pickle. It carries lrpipe's source, since no public index has lrpipe."""

import io
import json
import platform
import shutil
import zipfile
from functools import cache
from importlib.metadata import version
from pathlib import Path

import mlflow
import yaml

from lrpipe.runs.record import Record

_SCORING_NEEDS = (
    "filelock",
    "holidays",
    "numpy",
    "polars",
    "pydantic",
    "pyyaml",
    "scipy",
    "threadpoolctl",
    "xopen",
    "xxhash",
)
_PACKAGE = Path(__file__).parents[1]
_OUTPUTS = [
    *({"type": "double", "name": name, "required": False} for name in ("prediction", "lower", "upper")),
    {"type": "string", "name": "note", "required": False},
]


@cache
def _source() -> bytes:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in sorted(_PACKAGE.rglob("*.py")):
            archive.writestr(str(path.relative_to(_PACKAGE.parent)), path.read_bytes())
    return packed.getvalue()


@cache
def _requirements() -> str:
    return f"mlflow=={mlflow.__version__}\n" + "".join(f"{name}=={version(name)}\n" for name in _SCORING_NEEDS)


def prepare_package() -> None:
    """Do what does not depend on the model, while it is being fitted."""
    _source()
    _requirements()


def write_package(folder: Path, model: Path, record: Record, ids: dict[str, str]) -> None:
    python = platform.python_version()
    # MLflow would refuse integers for a double, and floats for a long. lrpipe checks the types itself.
    columns = [{"type": "any", "name": each["name"], "required": each["required"]} for each in record["inputs"]]
    outputs = _OUTPUTS
    if keys := record.get("forecast_keys"):
        outputs = [*({"type": "any", "name": name, "required": True} for name in (*keys, "step")), *_OUTPUTS[:3]]
    flavor = {"loader_module": "lrpipe_loader", "code": "code", "data": "model.json", "python_version": python}
    description = {
        "flavors": {"python_function": flavor | {"env": {"virtualenv": "python_env.yaml", "conda": "conda.yaml"}}},
        "mlflow_version": mlflow.__version__,
        "signature": {"inputs": json.dumps(columns) if columns else None, "outputs": json.dumps(outputs)},
        **ids,
    }
    pip = ["-r requirements.txt"]
    documents = {
        "MLmodel": description,
        "python_env.yaml": {"python": python, "build_dependencies": ["pip"], "dependencies": pip},
        "conda.yaml": {"channels": ["conda-forge"], "dependencies": [f"python={python}", "pip", {"pip": pip}]},
    }
    for name, content in documents.items():
        (folder / name).write_text(yaml.dump(content, Dumper=yaml.CSafeDumper), encoding="utf-8")
    (folder / "requirements.txt").write_text(_requirements(), encoding="utf-8")
    (folder / "code").mkdir()
    (folder / "code" / "lrpipe.zip").write_bytes(_source())
    shutil.copyfile(Path(__file__).with_name("pyfunc_loader.py"), folder / "code" / "lrpipe_loader.py")
    shutil.copyfile(model, folder / "model.json")
