"""Reads a model's configuration, and loads its weights. The library has fetched the files."""

import json
import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

import torch
import transformers

from .._errors import UserError
from .._in_memory import Model, pretrained_inside
from .adapter import Adapter
from .folders import linked

# For a model whose configuration states no limit.
_UNLIMITED_CONTEXT = 1 << 20
_WIDENED_ON_CPU = ("compressed-tensors", "fp8", "mxfp4")
_SAFELY = {"local_files_only": True, "trust_remote_code": False}


class Request(TypedDict, total=False):
    name: str
    folder: str
    """Absent for a model in memory."""
    adapter: str
    """The folder of an adapter for the model in `folder`."""
    precision: str
    kv_precision: str
    kv_cache: bool
    device: str
    """As the user gave it."""
    devices: list[str]
    """The GPUs to load it on, with `gpu_bytes` of each."""
    gpu_bytes: int


@contextmanager
def quietly() -> Iterator[None]:
    """What matters in transformers' reports becomes a refusal or a warning of ours."""
    logging = transformers.utils.logging
    verbosity, shows_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if shows_bars:
            logging.enable_progress_bar()


def first_words(error: BaseException) -> str:
    return f"{type(error).__name__}: {textwrap.shorten(str(error), 400, placeholder=' ...')}"


@contextmanager
def refusing(what: str) -> Iterator[None]:
    try:
        with quietly():
            yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        raise UserError(f"transformers cannot load {what}: {first_words(error)}") from None


def context_of(config: Any) -> int:
    """LongRoPE rotates earlier positions anew past its original context, so it ends there."""
    text = config.get_text_config()
    stated = (getattr(text, key, None) for key in ("max_position_embeddings", "max_seq_len"))
    context: int = next((each for each in stated if each and each > 0), _UNLIMITED_CONTEXT)
    rope = getattr(text, "rope_parameters", None) or {}
    for table in (rope, *(each for each in rope.values() if isinstance(each, dict))):
        if table.get("rope_type") == "longrope":
            context = min(context, table.get("original_max_position_embeddings", context))
    return context


def _end_tokens_in(config: dict[str, Any]) -> dict[str, Any]:
    text = config.get("text_config") or {}
    return {
        "eos_token_id": config.get("eos_token_id"),
        "text_config": {"eos_token_id": text.get("eos_token_id")},
    }


def _describe(config: Any, name: str) -> dict[str, Any]:
    if config.is_encoder_decoder:
        raise UserError(f"{name} has an encoder and a decoder; only decoders alone are run")
    text = config.get_text_config()
    return {
        "version": transformers.__version__,
        "vocabulary": text.vocab_size,
        "context": context_of(config),
        "hidden_size": getattr(text, "hidden_size", 0),
    }


def _class_for(config: Any, name: str, with_images: bool = False) -> Any:
    """Of a model that also takes images, the text model alone is loaded if it has a class."""
    takes_images = type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    if type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not (
        takes_images and with_images
    ):
        return transformers.AutoModelForCausalLM
    if takes_images:
        return transformers.AutoModelForImageTextToText
    raise UserError(f"{name} is a {config.model_type}, which is no causal language model")


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes()) if path.exists() else {}
    except ValueError as error:
        raise UserError(f"{path} is not JSON ({error}); save the model again") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} is not a JSON object; save the model again")
    return content


def _read_config(request: Request) -> Any:
    folder, name = request["folder"], request["name"]
    file = _read_json(Path(folder, "config.json"))
    model_type = file.get("model_type")
    if not isinstance(model_type, str) or model_type not in transformers.CONFIG_MAPPING:
        remedy = "check config.json, or upgrade transformers"
        if "auto_map" in file:
            remedy = (
                "it comes with code of its own, which is never run unasked. If you trust that, "
                "load it in Python with trust_remote_code=True, and give it to dl.model"
            )
        raise UserError(
            f"{name}: transformers {transformers.__version__} does not know the model_type "
            f"{model_type!r:.100}; {remedy}"
        )
    with linked(folder, left_out="adapter_config.json") as links:
        return transformers.AutoConfig.from_pretrained(links, **_SAFELY)


def _gpus_for(device: str) -> list[str]:
    if device == "auto":
        return [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [] if device == "cpu" else [device]


def describe_folder(request: Request) -> dict[str, Any]:
    folder, name = Path(request["folder"]), request["name"]
    with refusing(name):
        config = _read_config(request)
        described = _describe(config, name)
        weight_bytes = 0  # The size of weights that stay quantised is not known beforehand.
        method = (getattr(config, "quantization_config", None) or {}).get("quant_method")
        if method is None or (method in _WIDENED_ON_CPU and not _gpus_for(request["device"])):
            with torch.device("meta"):
                shapes = _class_for(config, name).from_config(config, trust_remote_code=False)
            weight_bytes = shapes.num_parameters() * getattr(torch, request["precision"]).itemsize
    return described | {
        "config": _end_tokens_in(_read_json(folder / "config.json")),
        "generation_config": _end_tokens_in(_read_json(folder / "generation_config.json")),
        "devices": _gpus_for(request["device"]),
        "weight_bytes": weight_bytes,
    }


def describe_in_memory(given: Model, request: Request) -> dict[str, Any]:
    pretrained = pretrained_inside(given.module)
    if request["precision"] != "float32":
        raise UserError(
            f"{given.name} is in memory, and computes in its own {pretrained.dtype}; leave out "
            "`precision`, and convert it with its method `to`"
        )
    devices = sorted({str(each.device) for each in given.module.parameters()} - {"cpu", "meta"})
    if not all(device.startswith("cuda") for device in devices):
        raise UserError(f"{given.name} is on {devices[0]}; move it to the CPU or a CUDA device")
    asked = request["device"]
    if asked not in ("cpu", "auto") and not any(each.startswith(asked) for each in devices):
        raise UserError(
            f"{given.name} is in memory, and runs where it is; leave out the device, or first move "
            f"it with .to({asked!r})"
        )
    generation = getattr(pretrained, "generation_config", None)
    return _describe(pretrained.config, given.name) | {
        "config": _end_tokens_in(pretrained.config.to_dict()),
        "generation_config": _end_tokens_in(generation.to_dict() if generation else {}),
        "devices": devices,
        "weight_bytes": 0,
    }


def _some(keys: list[str]) -> str:
    return keys[0] + (f" and {len(keys) - 1} more" if len(keys) > 1 else "")


def _check_keys(module: Any, report: dict[str, Any], name: str, notes: list[str]) -> None:
    """transformers would make up a missing weight at random, and drop a spare one."""
    if missing := sorted(report["missing_keys"]):
        raise UserError(f"{name} has no tensor {_some(missing)}; save the whole model again")
    if mismatched := sorted(key for key, *_shapes in report["mismatched_keys"]):
        raise UserError(
            f"{name}: the shape of {_some(mismatched)} is not what config.json calls for; use the "
            "configuration that was saved with the weights"
        )
    modules = {path for path, _ in module.named_modules()}
    spare = sorted(key for key in report["unexpected_keys"] if key.endswith(".weight"))
    layers = [re.match(r".*?\.\d+(?=\.)", key) for key in spare]
    if inside := [layer.string for layer in layers if layer and layer[0] in modules]:
        raise UserError(
            f"{name}: config.json has no place for the tensor {_some(inside)}, and the model would "
            "be another without it; use the configuration that was saved with the weights"
        )
    if spare:
        notes.append(f"{name}: the tensor {_some(spare)} is not used")


def load_folder(request: Request, notes: list[str]) -> Any:
    """Adds any warnings to `notes`."""
    name, devices = request["name"], request["devices"]
    options: dict[str, Any] = {"device_map": {"": devices[0]}} if devices else {}
    if len(devices) > 1:  # With no entry for the CPU, no layer is put there.
        limits = dict.fromkeys(range(len(devices)), request["gpu_bytes"])
        options = {"device_map": "auto", "max_memory": limits}
    # transformers would apply an adapter there, and then report only on the adapter's tensors.
    with refusing(name), linked(request["folder"], left_out="adapter_config.json") as folder:
        config = _read_config(request)
        if getattr(config.get_text_config(), "attn_logit_softcapping", None):
            options["attn_implementation"] = "eager"  # In some versions the default drops the cap.
        adapter = Adapter(request["adapter"], name) if "adapter" in request else None
        takes_images = adapter is not None and adapter.is_of_model_with_images()
        module, report = _class_for(config, name, takes_images).from_pretrained(
            folder,
            dtype=getattr(torch, request["precision"]),
            output_loading_info=True,
            ignore_mismatched_sizes=True,
            **options,
            **_SAFELY,
        )
        if {"cpu", "disk"} & set(getattr(module, "hf_device_map", {}).values()):
            raise UserError(
                f"the layers of {name} do not fit on the GPUs; raise --device-memory if more is "
                "free, set precision=bfloat16, or use more GPUs"
            )
        _check_keys(module, report, name, notes)
        if getattr(config, "quantization_config", None) and not getattr(
            module, "is_quantized", False
        ):
            notes.append(
                f"{name}: transformers has no kernels for its quantised weights here, so they are "
                f"widened to {request['precision']}"
            )
        return adapter.applied_to(module) if adapter else module
