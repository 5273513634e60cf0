# `npm run api` writes this file from the TypeScript API.
from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, cast

from ._steps import ModuleFunction, absolute, camel_case, options_of, or_undefined

if TYPE_CHECKING:
    from .dataset import Dataset


class Operators(ABC):
    """The methods of Dataset that are the same as in TypeScript."""

    @classmethod
    @abstractmethod
    def _source(cls, call: str, *args: Any) -> Dataset: ...

    @abstractmethod
    def _then(self, call: str, *args: Any) -> Dataset: ...

    @abstractmethod
    def _ask(self, question: str, *args: Any) -> Any: ...

    @classmethod
    def range(cls, start: int, stop: float | None = None, step: int | None = None) -> Dataset:
        """The numbers from `start`, or 0, up to but not including `stop`, which may be math.inf."""
        return cls._source("range", start, or_undefined(stop), or_undefined(step))

    @classmethod
    def from_tensors(cls, value: Any) -> Dataset:
        """One element: a copy of `value`."""
        return cls._source("fromTensors", value)

    @classmethod
    def from_tensor_slices(cls, data: Any) -> Dataset:
        """A list's items, an array's or tensor's slices along its first axis, or an object of those side by side."""
        return cls._source("fromTensorSlices", data)

    @classmethod
    def list_files(cls, patterns: str | PathLike[str] | Sequence[str | PathLike[str]]) -> Dataset:
        """The absolute paths of the files that match now, sorted."""
        return cls._source("listFiles", absolute(patterns))

    @classmethod
    def tf_record(
        cls,
        paths: str | PathLike[str] | Sequence[str | PathLike[str]],
        *,
        indexed: bool | None = None,
        split_bytes: int | None = None,
        max_record_bytes: int | None = None,
    ) -> Dataset:
        """The bytes of each record, for `ops.parse_example()`. Checksums are verified.

        Args:
            indexed: Finds every record when the dataset is built. It then has a cardinality and shuffles
                fully. Default: True for uncompressed UTF-8 files of up to 32 MiB in all.
            split_bytes: The share of a streamed file that one thread reads at a time. Default: from 128 KiB
                to 4 MiB, by size.
            max_record_bytes: A longer record is an error. Default: 256 MiB, and 4 MiB for CSV.
        """
        return cls._source(
            "tfRecord",
            absolute(paths),
            options_of(indexed=indexed, splitBytes=split_bytes, maxRecordBytes=max_record_bytes),
        )

    @classmethod
    def image_folder(
        cls,
        paths: str | PathLike[str] | Sequence[str | PathLike[str]],
        *,
        classes: Sequence[str] | None = None,
        with_path: bool | None = None,
    ) -> Dataset:
        """The bytes of each image, for `ops.decode_image()`, and its subfolder's place in `class_names`.

        Args:
            classes: The folders to read, in the order of their labels. Default: all, sorted by name.
            with_path: Adds the field `path`. Default: False.
        """
        return cls._source("imageFolder", absolute(paths), options_of(classes=classes, withPath=with_path))

    @classmethod
    def csv(
        cls,
        paths: str | PathLike[str] | Sequence[str | PathLike[str]],
        *,
        where: Sequence[Sequence[Any]] | None = None,
        delimiter: str | None = None,
        header: bool | None = None,
        names: Sequence[str] | None = None,
        columns: Sequence[str] | None = None,
        types: Literal["string", "number", "bigint", "boolean"]
        | Mapping[str, Literal["string", "number", "bigint", "boolean"]]
        | None = None,
        defaults: Mapping[str, str | float | int | bool] | None = None,
        missing: Sequence[str] | None = None,
        decimal: Literal[".", ","] | None = None,
        skip_lines: int | None = None,
        quote: bool | None = None,
        multiline: bool | None = None,
        footer: bool | None = None,
        trim: bool | None = None,
        encoding: str | None = None,
        indexed: bool | None = None,
        split_bytes: int | None = None,
        max_record_bytes: int | None = None,
    ) -> Dataset:
        """An object for each row, keyed by the header.

        Args:
            where: Keeps the rows that meet all of these.
            delimiter: One character. Default: whichever of comma, semicolon, tab and bar the file has.
            header: Whether the first row names the columns. Default: True, unless that row looks like data,
                which is an error.
            names: Names for all the columns, in place of the header's. It needs `header` to say whether
                there is one.
            columns: The columns to keep. Default: all.
            types: One type for all columns, or types by name. Default: inferred when the dataset is built.
            defaults: What a missing cell gives, by column. Default: NaN for a number, '' for a string, and
                otherwise None.
            missing: What, beside an empty cell, is missing in a column that is not text. Default: NA, null
                and the like.
            decimal: Default: inferred.
            skip_lines: Lines above the header. Default: inferred.
            quote: False takes `"` as a plain character. Default: True.
            multiline: True takes a quoted cell whose lines look like rows for one cell. Default: False,
                which makes that an error.
            footer: Whether totals and notes below the table are left out, or read as data. Default:
                inferred.
            trim: Drops the white space around text. Default: True if the first row has a space after each
                delimiter.
            encoding: Such as 'windows-1252'. A byte order mark overrides it. Default: 'utf-8'.
            indexed: Finds every record when the dataset is built. It then has a cardinality and shuffles
                fully. Default: True for uncompressed UTF-8 files of up to 32 MiB in all.
            split_bytes: The share of a streamed file that one thread reads at a time. Default: from 128 KiB
                to 4 MiB, by size.
            max_record_bytes: A longer record is an error. Default: 256 MiB, and 4 MiB for CSV.
        """
        return cls._source(
            "csv",
            absolute(paths),
            options_of(
                where=where,
                delimiter=delimiter,
                header=header,
                names=names,
                columns=columns,
                types=types,
                defaults=defaults,
                missing=missing,
                decimal=decimal,
                skipLines=skip_lines,
                quote=quote,
                multiline=multiline,
                footer=footer,
                trim=trim,
                encoding=encoding,
                indexed=indexed,
                splitBytes=split_bytes,
                maxRecordBytes=max_record_bytes,
            ),
        )

    @classmethod
    def json_lines(
        cls,
        paths: str | PathLike[str] | Sequence[str | PathLike[str]],
        *,
        where: Sequence[Sequence[Any]] | None = None,
        types: Mapping[
            str,
            Literal[
                "string",
                "number",
                "bigint",
                "bool",
                "int8",
                "uint8",
                "int16",
                "uint16",
                "int32",
                "uint32",
                "int64",
                "uint64",
                "float16",
                "bfloat16",
                "float32",
                "float64",
                "complex64",
                "bytes",
            ],
        ]
        | None = None,
        encoding: str | None = None,
        indexed: bool | None = None,
        split_bytes: int | None = None,
        max_record_bytes: int | None = None,
    ) -> Dataset:
        """The value on each line.

        Args:
            where: Keeps the rows that meet all of these.
            types: By field, as in 'user.id'. A dtype makes an array of a value or of nested lists.
            encoding: Such as 'windows-1252'. A byte order mark overrides it. Default: 'utf-8'.
            indexed: Finds every record when the dataset is built. It then has a cardinality and shuffles
                fully. Default: True for uncompressed UTF-8 files of up to 32 MiB in all.
            split_bytes: The share of a streamed file that one thread reads at a time. Default: from 128 KiB
                to 4 MiB, by size.
            max_record_bytes: A longer record is an error. Default: 256 MiB, and 4 MiB for CSV.
        """
        return cls._source(
            "jsonLines",
            absolute(paths),
            options_of(
                where=where,
                types=types,
                encoding=encoding,
                indexed=indexed,
                splitBytes=split_bytes,
                maxRecordBytes=max_record_bytes,
            ),
        )

    @classmethod
    def text_lines(
        cls,
        paths: str | PathLike[str] | Sequence[str | PathLike[str]],
        *,
        encoding: str | None = None,
        indexed: bool | None = None,
        split_bytes: int | None = None,
        max_record_bytes: int | None = None,
    ) -> Dataset:
        """Each line, without its break.

        Args:
            encoding: Such as 'windows-1252'. A byte order mark overrides it. Default: 'utf-8'.
            indexed: Finds every record when the dataset is built. It then has a cardinality and shuffles
                fully. Default: True for uncompressed UTF-8 files of up to 32 MiB in all.
            split_bytes: The share of a streamed file that one thread reads at a time. Default: from 128 KiB
                to 4 MiB, by size.
            max_record_bytes: A longer record is an error. Default: 256 MiB, and 4 MiB for CSV.
        """
        return cls._source(
            "textLines",
            absolute(paths),
            options_of(encoding=encoding, indexed=indexed, splitBytes=split_bytes, maxRecordBytes=max_record_bytes),
        )

    @classmethod
    def web_dataset(
        cls,
        paths: str | PathLike[str] | Sequence[str | PathLike[str]],
        *,
        decode: bool | None = None,
        hidden: bool | None = None,
        indexed: bool | None = None,
        split_bytes: int | None = None,
        max_record_bytes: int | None = None,
    ) -> Dataset:
        """An object for each sample of tar archives: its `__key__`, and its members by extension.

        Args:
            decode: False leaves cls, txt, json and npy members as bytes, as all others are. Default: True.
            hidden: Whether members in hidden folders, such as .cache, are read. Default: True if the first
                archive has no others.
            indexed: Finds every record when the dataset is built. It then has a cardinality and shuffles
                fully. Default: True for uncompressed UTF-8 files of up to 32 MiB in all.
            split_bytes: The share of a streamed file that one thread reads at a time. Default: from 128 KiB
                to 4 MiB, by size.
            max_record_bytes: A longer record is an error. Default: 256 MiB, and 4 MiB for CSV.
        """
        return cls._source(
            "webDataset",
            absolute(paths),
            options_of(
                decode=decode, hidden=hidden, indexed=indexed, splitBytes=split_bytes, maxRecordBytes=max_record_bytes
            ),
        )

    @classmethod
    def parquet(
        cls,
        paths: str | PathLike[str] | Sequence[str | PathLike[str]],
        *,
        columns: Sequence[str] | None = None,
        where: Sequence[Sequence[Any]] | None = None,
    ) -> Dataset:
        """An object for each row of Parquet files, or of all those in a folder.

        Args:
            columns: The columns to read. Default: all.
            where: Keeps the rows that meet all of these. Row groups and folders that cannot are never read.
        """
        return cls._source("parquet", absolute(paths), options_of(columns=columns, where=where))

    @classmethod
    def arrow(
        cls,
        paths: str | PathLike[str] | Sequence[str | PathLike[str]],
        *,
        columns: Sequence[str] | None = None,
        where: Sequence[Sequence[Any]] | None = None,
    ) -> Dataset:
        """As `parquet`, for Arrow's IPC files and streams.

        Args:
            columns: The columns to read. Default: all.
            where: Keeps the rows that meet all of these. Row groups and folders that cannot are never read.
        """
        return cls._source("arrow", absolute(paths), options_of(columns=columns, where=where))

    @classmethod
    def npy(
        cls,
        paths: str | PathLike[str] | Sequence[str | PathLike[str]],
        *,
        slices: bool | None = None,
        indexed: bool | None = None,
    ) -> Dataset:
        """The slices along the first axis of NumPy arrays.

        Args:
            slices: False makes each file one element. Default: True, for an element from each slice along
                the first axis.
            indexed: Whether compressed arrays are held in memory, unpacked, and not streamed. Default: True
                for up to 1 GiB.
        """
        return cls._source("npy", absolute(paths), options_of(slices=slices, indexed=indexed))

    @classmethod
    def npz(
        cls,
        paths: str | PathLike[str] | Sequence[str | PathLike[str]],
        *,
        fields: Sequence[str] | None = None,
        slices: bool | None = None,
        indexed: bool | None = None,
    ) -> Dataset:
        """The slices of an archive's arrays, side by side.

        Args:
            fields: The arrays to read. Default: all.
            slices: False makes each file one element. Default: True, for an element from each slice along
                the first axis.
            indexed: Whether compressed arrays are held in memory, unpacked, and not streamed. Default: True
                for up to 1 GiB.
        """
        return cls._source("npz", absolute(paths), options_of(fields=fields, slices=slices, indexed=indexed))

    @classmethod
    def safetensors(
        cls,
        paths: str | PathLike[str] | Sequence[str | PathLike[str]],
        *,
        fields: Sequence[str] | None = None,
        slices: bool | None = None,
        indexed: bool | None = None,
    ) -> Dataset:
        """The slices of a file's tensors, side by side.

        Args:
            fields: The arrays to read. Default: all.
            slices: False makes each file one element. Default: True, for an element from each slice along
                the first axis.
            indexed: Whether compressed arrays are held in memory, unpacked, and not streamed. Default: True
                for up to 1 GiB.
        """
        return cls._source("safetensors", absolute(paths), options_of(fields=fields, slices=slices, indexed=indexed))

    @classmethod
    def idx(
        cls,
        paths: str | PathLike[str] | Sequence[str | PathLike[str]],
        *,
        slices: bool | None = None,
        indexed: bool | None = None,
    ) -> Dataset:
        """The slices along the first axis of IDX files, such as MNIST's.

        Args:
            slices: False makes each file one element. Default: True, for an element from each slice along
                the first axis.
            indexed: Whether compressed arrays are held in memory, unpacked, and not streamed. Default: True
                for up to 1 GiB.
        """
        return cls._source("idx", absolute(paths), options_of(slices=slices, indexed=indexed))

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Dataset:
        """What `save()` has written, in its order."""
        return cls._source("load", absolute(folder))

    @classmethod
    def sample(
        cls,
        datasets: Sequence[Dataset],
        weights: Sequence[float] | None = None,
        *,
        seed: int | None = None,
        stop_on_empty: bool | None = None,
    ) -> Dataset:
        """Takes each element from one of the datasets, chosen at random.

        Args:
            weights: How likely each dataset is to give the next element. Default: all alike.
            seed: Default: the pipeline's.
            stop_on_empty: End when any dataset does, and not when all have. Default: False.
        """
        return cls._source("sample", datasets, options_of(weights=weights, seed=seed, stopOnEmpty=stop_on_empty))

    def map_tensors(self, fn: ModuleFunction) -> Dataset:
        """As `map`, with tfjs tensors for the numbers and arrays. It disposes the tensors that `fn` gets and makes."""
        return self._then("mapTensors", fn)

    def filter(self, keep: ModuleFunction) -> Dataset:
        """Keeps the elements for which `keep` gives True."""
        return self._then("filter", keep)

    def flat_map(self, fn: ModuleFunction) -> Dataset:
        """Replaces each element by those of the Dataset, array or other iterable that `fn` returns."""
        return self._then("flatMap", fn)

    def interleave(
        self, fn: ModuleFunction, cycle_length: int | None = None, *, block_length: int | None = None
    ) -> Dataset:
        """As `flat_map`, but several of the results run at once and give their elements in turn.

        Args:
            cycle_length: How many datasets are open, and running, at once. Default: 4.
            block_length: How many elements each gives in its turn. Default: 1.
        """
        return self._then("interleave", fn, options_of(cycleLength=cycle_length, blockLength=block_length))

    def batch(self, size: int, *, drop_remainder: bool | None = None) -> Dataset:
        """Stacks every `size` elements, field by field, along a new first axis.

        Args:
            drop_remainder: Leave out a last batch that is not full. Default: False.
        """
        return self._then("batch", size, options_of(dropRemainder=drop_remainder))

    def padded_batch(
        self,
        size: int,
        *,
        drop_remainder: bool | None = None,
        pad_value: str | float | bool | Mapping[str, str | float | bool] | None = None,
        pad_to: Sequence[int | None] | Mapping[str, Sequence[int | None]] | None = None,
    ) -> Dataset:
        """As `batch`, but pads arrays to one shape first.

        Args:
            drop_remainder: Leave out a last batch that is not full. Default: False.
            pad_value: What fills the gaps. Default: zero, False or the empty string.
            pad_to: The shape to pad to. None, the default for each axis, is the longest in the batch.
        """
        return self._then(
            "paddedBatch", size, options_of(dropRemainder=drop_remainder, padValue=pad_value, padTo=pad_to)
        )

    def bucket_by_length(
        self,
        *,
        boundaries: Sequence[int],
        batch_size: int | Sequence[int],
        length: str | ModuleFunction | None = None,
        pad_to_boundary: bool | Sequence[str] | None = None,
        drop_remainder: bool | None = None,
        pad_value: str | float | bool | Mapping[str, str | float | bool] | None = None,
    ) -> Dataset:
        """Makes padded batches of elements of about one length. Under coordinated reads, each round is of one
        bucket.

        Args:
            boundaries: Rising lengths. Bucket i holds the lengths below boundary i that no earlier one does;
                the last holds the rest.
            batch_size: One size for all buckets, or one for each.
            length: The path of the array whose first axis is the length, or a function. Default: the
                element's first array.
            pad_to_boundary: Pads the first axis of every array, or of the fields listed, to one less than
                the bucket's boundary, so that each bucket has one shape. Default: to the batch's longest.
            drop_remainder: Leave out a last batch that is not full. Default: False.
            pad_value: What fills the gaps. Default: zero, False or the empty string.
        """
        return self._then(
            "bucketByLength",
            options_of(
                boundaries=boundaries,
                batchSize=batch_size,
                length=length,
                padToBoundary=pad_to_boundary,
                dropRemainder=drop_remainder,
                padValue=pad_value,
            ),
        )

    def pack(
        self,
        length: int,
        *,
        fields: Sequence[str] | None = None,
        separator: int | Mapping[str, Any] | None = None,
        mode: Literal["concat", "best_fit", "bestFit"] | None = None,
        pad_value: float | Mapping[str, Any] | None = None,
    ) -> Dataset:
        """Lays documents of tokens into rows of exactly `length`, for a language model.

        Args:
            fields: The lists to pack, which have one length in each document. Default: ['tokens'].
            separator: Added after each document. One number is for the first field, and the others get their
                `pad_value` there.
            mode: 'concat' fills each row and cuts documents. 'best_fit' cuts only those longer than a row,
                and pads. Default: 'concat'.
            pad_value: For all fields, or for each. Default: 0.
        """
        return self._then(
            "pack", length, options_of(fields=fields, separator=separator, mode=camel_case(mode), padValue=pad_value)
        )

    def unbatch(self) -> Dataset:
        """Cuts each element along its first axis."""
        return self._then("unbatch")

    def shuffle(
        self, buffer_size: int | None = None, *, seed: int | None = None, reshuffle_each_iteration: bool | None = None
    ) -> Dataset:
        """Shuffles the whole dataset, or with a `buffer_size` a part at a time.

        Args:
            buffer_size: How many elements are mixed at a time. From files, they come from many places.
                Default: a full shuffle.
            seed: Default: the pipeline's seed, or else one that is drawn.
            reshuffle_each_iteration: False gives the same order in every epoch and repetition. Default:
                True.
        """
        return self._then(
            "shuffle", options_of(seed=seed, bufferSize=buffer_size, reshuffleEachIteration=reshuffle_each_iteration)
        )

    def repeat(self, count: int | None = None) -> Dataset:
        """Repeats `count` times, or for ever. Each repetition draws anew."""
        return self._then("repeat", or_undefined(count))

    def take(self, count: int) -> Dataset:
        """The first `count` elements."""
        return self._then("take", count)

    def skip(self, count: int) -> Dataset:
        """All but the first `count` elements."""
        return self._then("skip", count)

    def shard(self, count: int, index: int, *, drop_remainder: bool | None = None, pad: bool | None = None) -> Dataset:
        """Every `count`th element, from `index` on. With `drop_remainder` or `pad`, all shards are of one size.

        Args:
            drop_remainder: Leave out the last elements, unless there is one for every shard. Default: False.
            pad: After `batch`: a shard that has run out gets a batch of no rows, so all have one size and
                none is lost. Default: False.
        """
        return self._then("shard", count, index, options_of(dropRemainder=drop_remainder, pad=pad))

    def concatenate(self, other: Dataset) -> Dataset:
        """This dataset's elements, and then those of `other`."""
        return self._then("concatenate", other)

    def enumerate(self, start: int | None = None) -> Dataset:
        """Pairs each element with its number."""
        return self._then("enumerate", or_undefined(start))

    def cache(self, directory: str | PathLike[str] | None = None, *, max_bytes: int | None = None) -> Dataset:
        """Keeps the first epoch's elements, and gives them again in later ones.

        Args:
            directory: Keep the elements on disk, in this folder. Default: in memory.
            max_bytes: The most memory to use, in each process. What does not fit is made again each time.
                Default: 1 GiB.
        """
        return self._then("cache", options_of(directory=absolute(directory), maxBytes=max_bytes))

    def prefetch(self, count: int | None = None) -> Dataset:
        """Makes elements ahead of their use. `distribute()` does so already."""
        return self._then("prefetch", or_undefined(count))

    def ignore_errors(self) -> Dataset:
        """Drops the elements on which earlier operators failed, and reports them. An I/O error is never dropped."""
        return self._then("ignoreErrors")

    def with_options(self, *, seed: int | None = None, deterministic: bool | None = None) -> Dataset:
        """Sets options for the whole pipeline. A later call overrides an earlier one.

        Args:
            seed: Fixes the randomness that has no seed of its own: shuffles, samples and `random()`.
                Default: drawn.
            deterministic: False takes elements as they are ready, not in order. Default: True.
        """
        return self._then("withOptions", options_of(seed=seed, deterministic=deterministic))

    def count(self) -> int:
        """The number of elements in the first epoch. It reads them only if `cardinality()` cannot tell."""
        return cast("int", self._ask("count"))

    def summarize(self, fields: str | Sequence[str] | None = None) -> dict[str, dict[str, Any]]:
        """Statistics of each field, or of those named, in the first epoch. After `distribute()` the workers compute
        them.
        """
        return cast("dict[str, dict[str, Any]]", self._ask("summarize", or_undefined(fields)))

    def vocabulary(self, field: str, *, size: int | None = None, min_count: int | None = None) -> list[Any]:
        """The values of a field by falling count, and ties in sorted order, for `ops.lookup()`.

        Args:
            size: Keeps only so many of the most common values. Default: all.
            min_count: Keeps only the values that occur so often. Default: 1.
        """
        return cast("list[Any]", self._ask("vocabulary", field, options_of(size=size, minCount=min_count)))

    def save(self, folder: str | PathLike[str], *, format: Literal["tensorfeed", "parquet"] | None = None) -> int:
        """Writes the first epoch to a folder or a store, for `Dataset.load()`, and gives the number of elements.
        After `distribute()` the workers write. If it is interrupted, the same call goes on from the parts that
        are done.

        Args:
            format: 'tensorfeed' keeps every dtype and nest, and 'parquet' is for other programs too.
                Default: 'tensorfeed'.
        """
        return cast("int", self._ask("save", absolute(folder), options_of(format=format)))

    def cardinality(self) -> int | float | None:
        """The number of elements: math.inf for an endless dataset, and None where only reading it can tell."""
        return cast("int | float | None", self._ask("cardinality"))

    def element_spec(self) -> Any:
        """The structure, dtypes and shapes of the first elements. An axis that varies is None. It advances no
        epoch.
        """
        return self._ask("elementSpec")

    def explain(self) -> str:
        """A table of the operators: where each runs, and how many elements it gives."""
        return cast("str", self._ask("explain"))
