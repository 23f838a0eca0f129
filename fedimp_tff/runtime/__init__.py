"""Execution contexts for any TFF computation. Nothing here knows about FedImp."""

from fedimp_tff.runtime.context import (
    InProcessContext,
    set_in_process_execution_context,
)
from fedimp_tff.runtime.native import native_context

__all__ = ["InProcessContext", "native_context", "set_in_process_execution_context"]
