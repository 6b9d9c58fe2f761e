import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beam_tensor.storage.inputs import parquet


@pytest.mark.parametrize("checksums", [False, True])
@pytest.mark.parametrize(("dictionary", "expected"), [(True, 4 + 5000), (False, 4)])
def test_the_size_of_repeated_text_comes_from_its_dictionarys_header(checksums, dictionary, expected):
    table, sink = pa.table({"text": ["a" * 4000, "b" * 6000] * 5}), pa.BufferOutputStream()
    pq.write_table(table, sink, use_dictionary=dictionary, write_page_checksum=checksums)
    source = pa.BufferReader(sink.getvalue())

    assert parquet._dictionary_bytes(source, pq.ParquetFile(source), 0, 0) == expected
