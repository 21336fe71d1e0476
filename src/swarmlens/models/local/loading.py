"""Finding a model on the hub or in a folder, and loading it. No code that comes with a model is ever run."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.utils.hub import cached_file

from swarmlens.errors import InputError
from swarmlens.models.local.fingerprint import fingerprint
from swarmlens.text import brief, path_of, quote


@dataclass(frozen=True)
class Loaded:
    name: str
    revision: str
    network: Any
    processor: Any
    """For a text model, this is its tokenizer."""
    sees: bool

    @property
    def config(self) -> Any:
        return self.network.config.get_text_config()

    @property
    def context(self) -> int:
        """The most tokens in a prompt and its answer."""
        rope = getattr(self.config, "rope_parameters", None) or {}
        if rope.get("rope_type") == "longrope":
            # Past this length, one long prompt would change how every position in its batch is encoded.
            return int(rope.get("original_max_position_embeddings") or self.config.original_max_position_embeddings)
        return int(getattr(self.config, "max_position_embeddings", None) or 2**20)


def out_of_memory(error: BaseException) -> bool:
    # Only CUDA's allocator has an exception of its own.
    said = isinstance(error, RuntimeError) and any(s in str(error) for s in ("out of memory", "allocate memory"))
    return said or isinstance(error, MemoryError | torch.OutOfMemoryError)


def load(name: str, dtype: str) -> Loaded:
    library: Any = transformers
    library.logging.set_verbosity_error()
    library.logging.disable_progress_bar()
    source, revision = _find(name)
    options = {"trust_remote_code": False, "revision": revision}
    try:
        config = library.AutoConfig.from_pretrained(source, **options)
        sees = type(config) in library.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
        processor = (library.AutoProcessor if sees else library.AutoTokenizer).from_pretrained(source, **options)
        if not processor.chat_template:
            raise InputError(f"hf:{name} has no chat template; choose an instruction-tuned model")
        kind = library.AutoModelForImageTextToText if sees else library.AutoModelForCausalLM
        device = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
        if device != "cpu":
            # Torch 2.11's fused attention gave wrong scores on CUDA, with no error, for a masked input of 64n + 1
            # tokens in a network with one key-value head.
            options["attn_implementation"] = "eager"
        network, report = kind.from_pretrained(source, dtype=getattr(torch, dtype), output_loading_info=True, **options)
        # The library fills in missing weights at random, with only a warning.
        if missing := report["missing_keys"]:
            raise InputError(f"hf:{name} is incomplete: its files lack the weight {min(missing)}")
        network.to(device)
    except InputError:
        raise
    except Exception as error:
        if out_of_memory(error):
            advice = "--set extra.dtype=bfloat16 halves it" if dtype == "float32" else "choose a smaller model"
            raise InputError(f"hf:{name} does not fit in memory; {advice}") from None
        if "trust_remote_code" in str(error):
            raise InputError(f"hf:{name} needs code of its own, which SwarmLens never runs") from None
        raise InputError(f"hf:{name} cannot be loaded: {brief(error)}") from None
    return Loaded(name, revision, network.eval(), processor, sees)


def _find(name: str) -> tuple[str, str]:
    """Where to load from, and the revision. Naming a commit keeps all the files of one load to one revision."""
    folder = path_of(name)
    try:
        if not folder.is_dir():
            return name, Path(str(cached_file(name, "config.json"))).parent.name
        if not (folder / "config.json").is_file():
            raise InputError(f"the folder {quote(name)} holds no model: it has no config.json")
        return str(folder), fingerprint(folder)
    except (OSError, ValueError) as error:
        raise InputError(f"{quote(name)} is not a folder or a hub model that can be read: {brief(error)}") from None
