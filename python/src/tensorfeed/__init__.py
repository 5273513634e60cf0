"""Feeds PyTorch, JAX and any other Python trainer from a tensorfeed service."""

from . import ops
from ._steps import Builtin, ModuleFunction
from .dataset import Dataset
from .errors import FeedError
from .iterator import DatasetIterator
from .options import DistributeOptions, RegisterOptions, TlsOptions
from .service import from_dataset_id, from_module, module_function, register_dataset

__all__ = [
    "Builtin",
    "Dataset",
    "DatasetIterator",
    "DistributeOptions",
    "FeedError",
    "ModuleFunction",
    "RegisterOptions",
    "TlsOptions",
    "from_dataset_id",
    "from_module",
    "module_function",
    "ops",
    "register_dataset",
]
