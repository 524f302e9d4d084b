"""vLLM's backend for lm-format-enforcer allows only what a request's choices begin with."""

from types import SimpleNamespace

from tokenizers import Tokenizer, decoders, models
from transformers import PreTrainedTokenizerFast
from vllm.v1.structured_output.backend_lm_format_enforcer import LMFormatEnforcerBackend
from vllm.v1.structured_output.backend_types import StructuredOutputOptions

TOKENS = {token: number for number, token in enumerate(["</s>", *"0ensoy"])}

letters = Tokenizer(models.BPE(TOKENS, merges=[]))
letters.decoder = decoders.Fuse()
tokenizer = PreTrainedTokenizerFast(tokenizer_object=letters, eos_token="</s>")
try:
    backend = LMFormatEnforcerBackend(
        SimpleNamespace(speculative_config=None), tokenizer, len(TOKENS)
    )
except ImportError as error:
    raise AssertionError(f"the backend can't load its integration: {error}") from error


def accepts(word):
    grammar = backend.compile_grammar(StructuredOutputOptions.CHOICE, '["yes", "no"]')
    return grammar.accept_tokens("request", [*map(TOKENS.get, word), TOKENS["</s>"]])


assert [word for word in ("yes", "no", "ye", "so") if accepts(word)] == ["yes", "no"]
print("holds: only the choices are accepted")
