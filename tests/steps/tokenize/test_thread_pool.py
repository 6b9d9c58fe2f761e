import pytest
import tokenizers

from beam_tensor.steps.tokenize.thread_pool import sharing_cores


@pytest.mark.skipif(tokenizers.__version__ < "1", reason="earlier versions have no such setting")
def test_the_pool_is_off_only_while_several_threads_tokenise():
    tokenizers.set_max_threads(2)
    try:
        with sharing_cores():
            assert tokenizers.get_max_threads() == 2
            with pytest.raises(KeyError), sharing_cores(), sharing_cores():
                raise KeyError(during := tokenizers.get_max_threads())
            assert (during, tokenizers.get_max_threads()) == (1, 2)
    finally:
        tokenizers.set_max_threads(None)
