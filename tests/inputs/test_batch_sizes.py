"""However well a Parquet or Avro file is compressed, it is read in batches of a few megabytes."""

import tracemalloc

import fastavro
import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from detector.decode.settings import InputSettings
from detector.errors import DetectorError
from detector.sources import parquet_file
from detector.sources.files import FileReader
from tests.support.command import json_lines

MEGABYTE = 2**20
NOTE = "n" * 50_000
SCHEMA = {"type": "record", "name": "R", "fields": [{"name": "x", "type": "long"}, {"name": "note", "type": "string"}]}


def repeated(values, places):
    return pa.DictionaryArray.from_arrays(pa.array(places, pa.int32()), values)


def lists(lengths):
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)), np.zeros(sum(lengths)))


COLUMNS = {
    "one long text, repeated": (lambda: repeated([NOTE], [0] * 2000), {}),
    "long texts after many short ones": (lambda: repeated(["", NOTE], [0] * 100_000 + [1] * 2000), {}),
    "long text in a struct": (lambda: pa.StructArray.from_arrays([repeated([NOTE], [0] * 2000)], ["a"]), {}),
    "long text in a list": (lambda: pa.ListArray.from_arrays(np.arange(2001), repeated([NOTE], [0] * 2000)), {}),
    "plain text": (lambda: [NOTE] * 2000, {"use_dictionary": False, "write_batch_size": 10}),
    "shared prefixes": (lambda: [NOTE] * 2000, {"use_dictionary": False, "column_encoding": {"v": "DELTA_BYTE_ARRAY"}}),
    "long lists": (lambda: lists([6000] * 2000), {}),
    "long lists after many empty ones": (lambda: lists([0] * 20_000 + [6000] * 2000), {}),
}


@pytest.mark.parametrize("kind", COLUMNS)
def test_a_small_parquet_file_of_100_megabytes_is_never_held_whole(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(parquet_file, "MOST_READ", 8 * MEGABYTE)
    column, options = COLUMNS[kind][0](), COLUMNS[kind][1]
    count, path = len(column), tmp_path / "a.parquet"
    table = pa.table({"x": np.arange(count), "v": column})
    parquet.write_table(table, path, compression="zstd", store_schema=False, **options)
    del table, column
    before, most, seen = pa.total_allocated_bytes(), 0, []
    for messages in FileReader(path, InputSettings(max_record_bytes=MEGABYTE // 8)):
        most = max(most, pa.total_allocated_bytes() - before)
        seen += messages.payloads.values("x")
    assert seen == list(range(count))
    assert most < 40 * MEGABYTE


def test_parquet_rows_past_the_limit_are_refused_unread(tmp_path):
    parquet.write_table(pa.table({"v": lists([2000] * 3)}), tmp_path / "a.parquet")
    with pytest.raises(DetectorError, match="--max-record-bytes"):
        list(FileReader(tmp_path / "a.parquet", InputSettings(max_record_bytes=1000)))


def write_avro(path, notes, codec, **options):
    with path.open("wb") as file:
        fastavro.writer(file, SCHEMA, ({"x": x, "note": note} for x, note in enumerate(notes)), codec, **options)
    return path


@pytest.mark.parametrize("block_bytes", [16_000, 2**30], ids=["many blocks", "one block"])
def test_a_small_avro_file_of_100_megabytes_is_never_held_whole(tmp_path, block_bytes):
    path = write_avro(tmp_path / "a.avro", [NOTE] * 2000, "deflate", sync_interval=block_bytes)
    tracemalloc.start()
    count = sum(len(messages.payloads) for messages in FileReader(path, InputSettings()))
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (count, most < 30 * MEGABYTE) == (2000, True)


@pytest.mark.parametrize("codec", ["null", "deflate", "bzip2", "xz", "snappy", "lz4"])
def test_every_avro_codec_gives_the_records_across_windows(tmp_path, codec):
    notes = [f"{x}" * 300 for x in range(3000)]
    path = write_avro(tmp_path / "a.avro", notes, codec, sync_interval=3 * MEGABYTE)
    batches = FileReader(path, InputSettings(max_record_bytes=2000))
    assert [line["note"] for batch in batches for line in json_lines(b"\n".join(batch.payloads))] == notes


def test_an_avro_record_past_the_limit_costs_only_itself(cli, tmp_path):
    path = write_avro(tmp_path / "a.avro", ["a", "n" * 20 * MEGABYTE, "b"], "deflate")
    lines = json_lines(cli("run", path, "--scores", "-", "--rejects", "-").stdout)
    assert [(line["offset"], line.get("cause")) for line in lines] == [(0, None), (1, "too_large"), (2, None)]
