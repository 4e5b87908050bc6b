"""Parquet, through pyarrow, which is an extra."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import IO

from fenlei.files.columns import settle_columns
from fenlei.files.rows import SAMPLE, Options, Row
from fenlei.model.errors import UsageError

_BATCH = 256


def read_parquet(path: str, stream: IO[bytes], options: Options) -> Iterator[Row]:
    try:
        from pyarrow import ArrowException
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise UsageError(f"{path} is Parquet, which needs the extra `parquet`: pip install 'fenlei[parquet]'") from None
    try:
        # With a buffer, a row group is read a page at a time.
        table = ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
        batches = table.iter_batches(_BATCH, use_threads=False)
        records = chain.from_iterable(batch.to_pylist() for batch in batches)
        sample = list(islice(records, SAMPLE))
        columns = settle_columns(path, table.schema_arrow.names, options.columns, sample)
        for number, cells in enumerate(chain(sample, records), 1):
            yield columns.row(cells, path, number)
    except ArrowException as error:
        raise UsageError(f"can't read {path} as Parquet: {error}") from error
