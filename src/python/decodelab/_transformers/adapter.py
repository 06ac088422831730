"""Applies an adapter from its folder, with peft."""

import warnings
from typing import Any

from .._errors import UserError
from .._needs import install_command
from .folders import linked

_ONLY_TIED_TOKENS = r"Found unexpected adapter keys: \['[\w.]+\.trainable_tokens_delta'\]"


class Adapter:
    def __init__(self, folder: str, name: str) -> None:
        try:
            import peft
        except ImportError:
            raise UserError(
                f"{name} is an adapter, which needs peft. Run: {install_command()}"
            ) from None
        self._peft = peft
        self._folder = folder
        tensors = peft.load_peft_weights(folder, device="cpu")
        self._shapes = {key: tensor.shape for key, tensor in tensors.items()}

    def is_of_model_with_images(self) -> bool:
        return any(".language_model." in key for key in self._shapes)

    def applied_to(self, module: Any) -> Any:
        self._fit_vocabulary(module)
        with linked(self._folder) as folder, warnings.catch_warnings():
            # peft would go on with a part of the adapter.
            warnings.filterwarnings("error", message=".*(missing|unexpected) adapter keys")
            # It saves trained tokens for a tied output layer too, and reads only the embedding's.
            warnings.filterwarnings("ignore", message=_ONLY_TIED_TOKENS)
            return self._peft.PeftModel.from_pretrained(module, folder, local_files_only=True)

    def _fit_vocabulary(self, module: Any) -> None:
        """If tokens were added for training, peft has saved the whole embedding."""
        embedding = module.get_input_embeddings()
        [path] = [path for path, layer in module.named_modules() if layer is embedding]
        for key, shape in self._shapes.items():
            is_whole = key.endswith((".base_layer.weight", f"{path}.weight"))
            if f".{path}." in key and is_whole and shape != embedding.weight.shape:
                module.resize_token_embeddings(shape[0], mean_resizing=False)
                return
