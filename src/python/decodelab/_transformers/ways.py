"""Chooses how a model is run, by trying. model/open/transformers_source.cc reads the result."""

from collections.abc import Callable
from typing import Any

from .._errors import UserError
from .._in_memory import Model
from . import memory
from .driver import Driver, Pass
from .loading import Request, first_words
from .own_code import find_own_code
from .sequences import KEYS, NoCacheError, Sequences
from .tree import LayerShape, NotForTreeError
from .trials import MismatchError, Trials

Facts = dict[str, Any]

# What shows only past the lengths that are tried.
_FAR_SETTINGS = {
    "attention_chunk_size": "it attends in chunks",
    "attn_temperature_tuning": "it scales attention by a token's place in the batch",
    "index_topk": "its attention is sparse",
}


def _fault(trial: Callable[[], object]) -> str:
    """Why a way cannot be used; empty if it can. The model has run the plain way by now."""
    try:
        trial()
    except MismatchError:
        return "gave other logits than its plain forward pass"
    except NoCacheError:
        return "could not be kept"
    except Exception as error:
        return f"failed ({first_words(error)})"
    return ""


def _reads_whole_text(driver: Driver) -> bool:
    """An activated LoRA looks for its tokens in each input, and prompt tuning adds to it."""
    adapters = getattr(driver.module, "peft_config", {}).values()
    return any(
        each.is_prompt_learning or getattr(each, "alora_invocation_tokens", None)
        for each in adapters
    )


def _layers_on_tree(
    driver: Driver, trials: Trials, kv_precision: str, has_own_code: bool
) -> list[LayerShape]:
    """Raises NotForTreeError unless the tree is shown to be right."""
    config = driver.pretrained.config.get_text_config()
    for key, reason in _FAR_SETTINGS.items():
        if getattr(config, key, None):
            raise NotForTreeError(reason)
    if _reads_whole_text(driver):
        raise NotForTreeError("its adapter reads the whole text")
    try:
        own = Sequences(driver, keeps_past=True)
        own.feed(Pass(trials.texts[0].tokens[:2], 1, 0))
        if not own.has_only(KEYS):
            raise NotForTreeError("it has a recurrent state, or another kind of cache")
        if "position_ids" not in driver.arguments:
            raise NotForTreeError("it cannot be told its positions")
        if has_own_code:
            trials.try_positions_alike()
        return trials.try_tree(kv_precision).shapes
    except NotForTreeError:
        raise
    except NoCacheError:
        raise NotForTreeError("it has another kind of cache") from None
    except MismatchError:
        raise NotForTreeError("the tree gave other logits than its plain forward pass") from None
    except Exception as error:
        raise NotForTreeError(f"the tree failed ({first_words(error)})") from None


def _on_tree(layers: list[LayerShape], gpus: int, facts: Facts) -> None:
    sizes = [(each.device, 2 * each.kv_heads * each.size * each.number_bytes) for each in layers]
    sizes.append(max(sizes, key=lambda pair: pair[1]))  # While the pools grow, one is held twice.
    facts["way"] += ", on the tree"
    facts["position_bytes"] = memory.as_if_even(sizes, gpus)
    # Its logits, before and after any cap.
    facts["token_bytes"] += 2 * 4 * facts["vocabulary"] * max(1, gpus)
    facts["tree"] = {
        "heads": max(layer.heads for layer in layers),
        "kv_heads": max(layer.kv_heads for layer in layers),
        "head_size": max(layer.size for layer in layers),
        "number_bytes": max(layer.number_bytes for layer in layers),
    }


def _fault_of_cache(driver: Driver, trials: Trials, has_own_code: bool) -> str:
    if _reads_whole_text(driver):
        return "would hide the text from its adapter"
    return _fault(trials.expect_as_generate if has_own_code else trials.try_cache)


def _takes_batches(driver: Driver, trials: Trials, own_code: str, facts: Facts) -> bool:
    if _fault(trials.try_repeating):
        raise UserError(
            f"{driver.name} gave other logits for the same tokens, and {own_code}. Such code must "
            "draw no random numbers, and keep no state from one pass to the next"
        )
    if not _fault(trials.try_rows_alike) and not _fault(trials.try_cache):
        return True
    facts["warnings"].append(
        f"{driver.name} is run one sequence at a time, which is slow: {own_code}, and it does not "
        "treat all rows of a batch alike. If a layer returns a tensor, output[0] is its first row"
    )
    return False


def _by_sequences(
    driver: Driver, trials: Trials, request: Request, reason: str, own_code: str, facts: Facts
) -> None:
    if request["kv_precision"] != "auto":
        raise UserError(
            f"{driver.name} runs by sequences, since {reason}, and so keeps its own kind of cache; "
            "leave out kv_precision"
        )
    has_cache = request["kv_cache"]
    if has_cache and (fault := _fault_of_cache(driver, trials, bool(own_code))):
        has_cache = False
        facts["warnings"].append(
            f"{driver.name} is run from its first token at each step, which is slow, since its "
            f"cache {fault}"
        )
    follows_generate = has_cache and bool(own_code)
    batches = not follows_generate or _takes_batches(driver, trials, own_code, facts)
    is_free = has_cache and not own_code
    takes_several = is_free and not _fault(trials.try_several_tokens)
    config = driver.pretrained.config.get_text_config()
    counts_padding = getattr(config, "attn_temperature_tuning", False)
    tokens = trials.texts[0].tokens
    gpus = max(1, len(request["devices"]))
    sizes = memory.cache_bytes(driver, tokens, gpus) if has_cache else (0, 0)
    facts["position_bytes"], state = sizes
    facts["way"] += f", by sequences, since {reason}"
    facts["sequences"] = {
        "has_cache": has_cache,
        "takes_several": takes_several,
        "crops": takes_several and not _fault(trials.try_cropping),
        "batches": batches,
        "pads": batches
        and has_cache
        and not counts_padding
        and not _fault(lambda: trials.try_padding(takes_several)),
        "follows_generate": follows_generate,
        "state_bytes": state,
        "pair_bytes": memory.pair_bytes(driver) * gpus,
        "least_bytes_of_several": memory.pass_bytes(driver, tokens[:2]) * gpus,
    }
    facts["fixed_bytes"] += facts["sequences"]["least_bytes_of_several"]


def _facts_of_either_way(driver: Driver, trials: Trials) -> Facts:
    tokens = trials.texts[0].tokens
    hidden = Sequences(driver, keeps_past=False).feed(Pass(tokens[:2], 1, 0, True)).hidden
    dtype = str(driver.pretrained.dtype).removeprefix("torch.")
    return {
        "way": "in transformers" + ("" if dtype == "float32" else f", in {dtype}"),
        "vocabulary": trials.expected[0].shape[1],
        "hidden_size": 0 if hidden is None else hidden.shape[1],
        "token_bytes": memory.pass_bytes(driver, tokens) // len(tokens),
        "warnings": [],
    }


def examine(driver: Driver, request: Request, given: Model | None) -> Facts:
    """`given` is None for a model that we loaded, whose weights count towards the memory."""
    trials = Trials(driver)
    own_code = find_own_code(driver.module) if given else ""
    if not own_code and _fault(trials.try_causality):
        raise UserError(
            f"{driver.name} is no causal language model: its logits depend on later tokens, or on "
            "chance"
        )
    gpus = len(request["devices"])
    facts = _facts_of_either_way(driver, trials)
    facts["token_bytes"] *= max(1, gpus)  # Each GPU needs room for a whole pass.
    facts["fixed_bytes"] = 0 if given else memory.weight_bytes(driver, gpus)

    wants_tree = given.tree if given else None
    if not request["kv_cache"] and (own_code or wants_tree):
        raise UserError(
            f"{driver.name} needs its cache, since {own_code or 'tree=True'}; leave out "
            "--no-kv-cache, or kv_cache=False"
        )
    if not request["kv_cache"]:
        reason = "it is to keep no cache"
    elif wants_tree is False:
        reason = "tree=False"
    elif own_code and not wants_tree:
        reason = own_code
    else:
        try:
            layers = _layers_on_tree(driver, trials, request["kv_precision"], bool(own_code))
            _on_tree(layers, gpus, facts)
            return facts
        except NotForTreeError as error:
            reason = str(error)
        if wants_tree:
            raise UserError(
                f"{driver.name} cannot run on the tree, since {reason}; leave out tree="
            )
    _by_sequences(driver, trials, request, reason, own_code, facts)
    return facts
