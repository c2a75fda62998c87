"""The index of pretrained entries, and where a model's name leads."""

from pathlib import Path
from urllib.parse import unquote

from fieldzoo.runtime.errors import FieldzooError, suggestion

ENTRIES = Path(__file__).parents[1] / "zoo" / "entries"


def list_models() -> list[str]:
    """Return the names of the pretrained entries."""
    return sorted(path.stem for path in ENTRIES.glob("*.safetensors"))


def is_export(path: Path) -> bool:
    return path.suffix.lower() in (".onnx", ".tflite")


def locate(model: str | Path) -> Path:
    """Return the file behind an entry's name, a path, an output folder or `hf://owner/repo[@revision][/file]`."""
    name = str(model)
    if name.startswith("hf://"):
        return _download(name)
    if isinstance(model, str) and name in list_models():
        return ENTRIES / f"{name}.safetensors"
    path = Path(name).expanduser()
    if path.is_dir():
        path /= "model.safetensors"
    if not path.is_file():
        hint = suggestion(name, list_models())
        raise FieldzooError(f"{path} is neither a file nor a zoo entry ({', '.join(list_models())}){hint}")
    return path


def _download(address: str) -> Path:
    from huggingface_hub import hf_hub_download

    parts = address.removeprefix("hf://").split("/")
    repository, _, revision = "/".join(parts[:2]).partition("@")
    file = "/".join(parts[2:]) or "model.safetensors"
    try:
        return Path(hf_hub_download(repository, file, revision=unquote(revision) or None))
    except Exception as error:  # the hub's errors share no base class
        raise FieldzooError(f"cannot download {address}: {str(error).splitlines()[0]}") from error
