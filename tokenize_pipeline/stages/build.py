"""One run: it holds the locks and the workers, and builds each asset once, with whatever that asset needs."""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from types import TracebackType
from typing import Self

from tokenize_pipeline.errors import PipelineError, attempt
from tokenize_pipeline.names import PACKED_SHARDS, RAW_CORPUS, SAMPLED_CORPUS, TOKENIZED_DOCUMENTS, TRAINED_TOKENIZER
from tokenize_pipeline.stages.blend import check_weights
from tokenize_pipeline.stages.context import Context, Outcomes, failure
from tokenize_pipeline.stages.packed_shards import packed_shards
from tokenize_pipeline.stages.raw_corpus import raw_corpus
from tokenize_pipeline.stages.sampled_corpus import sampled_corpus
from tokenize_pipeline.stages.tokenized_documents import tokenized_documents
from tokenize_pipeline.stages.trained_tokenizer import trained_tokenizer


class Build:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.done: dict[str, Outcomes] = {}
        self._ahead: threading.Thread | None = None
        self._early: dict[str, Future[Outcomes]] = {}
        self._before_waiting: Callable[[], None] = lambda: None
        self._held = contextlib.ExitStack()

    def __enter__(self) -> Self:
        context = self.context
        with contextlib.ExitStack() as stack:
            stack.enter_context(context.project.lock_cache(context.note, shared=True))
            stack.enter_context(context.project.lock_run(context.note))
            # Listed under the lock, since a long wait would outdate the listing.
            context.languages, context.workers  # noqa: B018
            check_weights(context)
            stack.callback(self._stop)
            self._held = stack.pop_all()
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        self._held.close()

    def start_ahead(self, before_waiting: Callable[[], None]) -> None:
        """Begin the work now, so that it overlaps with starting Dagster. The assets then find it done.

        `before_waiting` may raise an interrupt that was held back in the meantime.
        """
        self._before_waiting = before_waiting
        self._early = {asset: Future() for asset in self.context.request.assets}

        def work() -> None:
            for asset, future in self._early.items():
                try:
                    future.set_result(self._build(asset))
                except BaseException as error:  # A fault of ours. The asset raises it, where Dagster records it.
                    future.set_exception(error)
                    return

        self._ahead = threading.Thread(target=work, daemon=True)
        self._ahead.start()

    def asset(self, name: str) -> Outcomes:
        if not self._early:
            return self._build(name)
        self._before_waiting()
        return self._early[name].result()

    def _build(self, name: str) -> Outcomes:
        if name not in self.done:
            result = attempt(self._stage, name)
            if isinstance(result, PipelineError):
                result = dict.fromkeys(self.context.languages, failure(result))
            self.done[name] = result
        return self.done[name]

    def _stage(self, name: str) -> Outcomes:
        context = self.context
        if name == RAW_CORPUS:
            return raw_corpus(context, context.languages)
        if name == SAMPLED_CORPUS:
            return sampled_corpus(context)
        if name == TRAINED_TOKENIZER:
            return trained_tokenizer(context)
        if name == TOKENIZED_DOCUMENTS:
            return tokenized_documents(context, self._build(TRAINED_TOKENIZER))
        assert name == PACKED_SHARDS
        return packed_shards(context, self._build(TRAINED_TOKENIZER), self._build(TOKENIZED_DOCUMENTS))

    def _stop(self) -> None:
        self.context.workers.close()
        if self._ahead:
            self._ahead.join(timeout=5)  # It may be waiting for a lock.
