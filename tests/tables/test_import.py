import base64
import hashlib
import tarfile
import threading
from concurrent.futures import ProcessPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from benchmark_files import frame, nasbench101_record, write_nats_folder, write_pbz2

from lightning_nas.errors import UserError
from lightning_nas.spaces import NasBench101, NatsSize, NatsTopology
from lightning_nas.tables import download, import_tables, nasbench101, open_table

CELLS = {
    ":0-1": ("0100", "input,output"),
    "conv3x3,maxpool3x3:0-1,0-3,1-2,2-3": ("0101001000010000", "input,conv3x3-bn-relu,maxpool3x3,output"),
}
WIDTHS = ["8:8:8:8:8", "8:8:8:8:16", "8:8:8:8:24"]


def key_of(text):
    return NasBench101().table_key(NasBench101().parse(text))


def tfrecord(schedules=(4, 12, 36, 108)):
    """Repeats lie far apart and get worse, so that only their order of appearance numbers them."""
    return b"".join(
        nasbench101_record(key_of(text), epochs, *graph, val, val / 2, 10.0 * epochs, 1000 * len(text))
        for val in (0.75, 0.5, 0.25)
        for epochs in schedules
        for text, graph in CELLS.items()
    )


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


def written(path, data):
    path.write_bytes(data)
    return path


def tar_of(folder):
    with tarfile.open(folder.with_name("nats.tar"), "w", format=tarfile.GNU_FORMAT) as tar:
        tar.add(folder, folder.name)
    return folder.with_name("nats.tar")


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]


# NAS-Bench-101


def test_a_tfrecord_becomes_a_table(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(nasbench101, "_RECORDS_PER_JOB", 3)
    [path] = import_tables(written(tmp_path / "a.tfrecord", tfrecord()))
    assert "partial: 2 of 423,624" in capsys.readouterr().err
    assert pq.read_schema(path).metadata[b"format_version"] == b"1"
    rows = pq.read_table(path).to_pylist()
    assert {(row["architecture"], row["hash"]) for row in rows} == {(text, key_of(text)) for text in CELLS}
    assert [row["repeat"] for row in rows] == [0, 1, 2] * 8
    table = open_table("cifar10", NasBench101())
    assert table.epochs == (4, 12, 36, 108)
    for text in CELLS:
        assert table.runs(key_of(text), 36) == {
            "val_accuracy": [0.75, 0.5, 0.25],
            "test_accuracy": [0.375, 0.25, 0.125],
            "train_seconds": [360] * 3,
            "params": [1000 * len(text)] * 3,
        }


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-1], "is truncated"),
        (lambda data: data + data[:5], "is truncated"),
        (lambda data: b"", "is truncated"),
        (lambda data: flipped(data, 1), "is damaged.*byte 0"),
        (lambda data: flipped(data, len(data) - 30), "is damaged"),
        (lambda data: b"<html>Quota exceeded</html>", "not a tfrecord"),
        (lambda data: data + frame(b"\x0a\x03abc"), "not NAS-Bench-101's"),
        (lambda data: data + frame(b'["a", 4, "0100", "input,output", "/w=="]'), "not NAS-Bench-101's"),
    ],
)
def test_a_bad_tfrecord_is_named_and_leaves_nothing(tmp_path, home, spoil, message):
    with pytest.raises(UserError, match=f"bad.tfrecord.*{message}"):
        import_tables(written(tmp_path / "bad.tfrecord", spoil(tfrecord())))
    assert not files_in(home)


def test_the_golden_tfrecord(tmp_path, golden):
    sample = golden("nb101_tfrecord_sample")
    [path] = import_tables(written(tmp_path / "a.tfrecord", base64.b64decode(sample["file_base64"])))
    for repeat, (row, expected) in enumerate(
        zip(pq.read_table(path).to_pylist(), sample["rows"], strict=True)
    ):
        final = expected["evaluation_data"][-1]
        assert key_of(row.pop("architecture")) == expected["hash"]
        assert row == {
            "hash": expected["hash"],
            "epochs": 108,
            "repeat": repeat,
            "val_accuracy": final["validation_accuracy"],
            "test_accuracy": final["test_accuracy"],
            "train_seconds": final["training_time"],
            "params": expected["trainable_parameters"],
        }


def test_a_tfrecord_written_by_tensorflow(real_data):
    source = real_data / "official-samples" / "framing-only.tfrecord"
    rows = pq.read_table(*import_tables(source)).to_pylist()
    assert len(rows) == source.read_bytes().count(b'"input,')
    assert (rows[0]["architecture"], rows[0]["epochs"]) == ("conv3x3:0-1,0-2,1-2", 4)


# Downloads


@pytest.fixture(autouse=True)
def no_real_download(monkeypatch):
    monkeypatch.setattr(download, "URL", "unset://")


@pytest.fixture
def server(monkeypatch):
    """A stand-in for the official address, on this computer."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            self.send_response(server.status)
            self.send_header("Content-Length", str(len(tfrecord())))
            self.end_headers()
            self.wfile.write(server.body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body = 0, 200, tfrecord()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(download, "URL", f"http://127.0.0.1:{server.server_port}/a.tfrecord")
        monkeypatch.setattr(download, "SHA256", hashlib.sha256(server.body).hexdigest())
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def digest_after_download(url, checksum):
    download.URL, download.SHA256 = url, checksum
    return open_table("cifar10", NasBench101()).digest


def test_two_processes_download_once(server, home):
    with ProcessPoolExecutor(2) as pool:
        digests = set(pool.map(digest_after_download, [download.URL] * 2, [download.SHA256] * 2))
    assert digests == {open_table("cifar10", NasBench101()).digest}
    assert server.requests == 1
    assert [path.name for path in files_in(home)] == ["cifar10.parquet"]


@pytest.mark.parametrize(
    ("status", "spoil", "message"),
    [
        (404, lambda data: data, "could not be downloaded.*404"),
        (200, lambda data: flipped(data, 99), "checksum is wrong"),
        (200, lambda data: data[:99], "could not be downloaded.*IncompleteRead"),
    ],
)
def test_a_failed_download_leaves_nothing(server, home, status, spoil, message):
    server.status, server.body = status, spoil(server.body)
    with pytest.raises(UserError, match=f"{message}.*lightning-nas import"):
        open_table("cifar10", NasBench101())
    assert not files_in(home)


# NATS-Bench


@pytest.mark.parametrize("pack", [lambda folder: folder, tar_of])
def test_nats_becomes_three_tables(tmp_path, home, capsys, pack):
    paths = import_tables(pack(write_nats_folder(tmp_path / "nats", WIDTHS)))
    assert sorted(files_in(home)) == paths
    assert capsys.readouterr().err.count("partial: 3 of 32,768") == 3
    for dataset, val, test in [("cifar10", 0.6, 0.8), ("cifar100", 0.4, 0.3), ("imagenet16", 0.2, 0.1)]:
        table = open_table(dataset, NatsSize())
        assert table.epochs == (1, 12)
        assert table.runs(WIDTHS[2], 12) == {
            "val_accuracy": pytest.approx([val + 0.0712, val + 0.0812]),
            "test_accuracy": pytest.approx([test + 0.0712, test + 0.0812]),
            "train_seconds": [84, 84],
            "params": [129_306, 129_306],
        }
    assert pq.read_table(paths[0])["half_data_test_accuracy"][0].as_py() == pytest.approx(0.5701)


@pytest.mark.parametrize(
    ("half", "full", "mean"), [((111, 777), (111,), 0.8112), ((777,), (777, 999), 0.8812)]
)
def test_cifar10_test_accuracy_keeps_its_mean_when_seeds_differ(tmp_path, half, full, mean):
    import_tables(write_nats_folder(tmp_path / "nats", WIDTHS, half, full))
    assert open_table("cifar10", NatsSize()).best("test_accuracy") == pytest.approx(mean)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data, member: data[: member.offset],
        lambda data, member: data[: member.offset + 100],
        lambda data, member: data[: member.offset_data + 100],
        lambda data, member: flipped(data, member.offset + 3),
        lambda data, member: flipped(data, member.offset_data + 100),
        lambda data, member: b"<html>Quota exceeded</html>",
    ],
)
def test_a_bad_tar_is_named_and_leaves_nothing(tmp_path, home, spoil):
    path = tar_of(write_nats_folder(tmp_path / "nats", WIDTHS))
    with tarfile.open(path) as tar:
        member = tar.getmember("nats/000002.pickle.pbz2")
    with pytest.raises(UserError, match=r"nats\.tar is truncated or damaged"):
        import_tables(written(path, spoil(path.read_bytes(), member)))
    assert not files_in(home)


@pytest.mark.parametrize(("content", "message"), [(print, "builtins.print"), ({"12": {}}, "KeyError")])
def test_a_record_of_another_kind_is_named(tmp_path, content, message):
    folder = write_nats_folder(tmp_path / "nats", WIDTHS)
    write_pbz2(folder / "000001.pickle.pbz2", content)
    with pytest.raises(UserError, match=f"000001.pickle.pbz2 in .*{message}"):
        import_tables(folder)


@pytest.mark.parametrize(
    ("name", "folder", "space"),
    [("tss", "NATS-tss-v1_0-3ffb9-simple", NatsTopology), ("sss", "NATS-sss-v1_0-50262-simple", NatsSize)],
)
def test_the_official_samples_give_the_official_answers(real_data, golden, name, folder, space):
    paths = import_tables(real_data / "official-samples" / folder)
    assert open_table("cifar10", space()).partial  # the import takes the fall-back's place
    cifar10, cifar100, imagenet = (pq.read_table(path).to_pylist() for path in paths)
    usual = {
        "val_accuracy": "valid-accuracy",
        "test_accuracy": "test-accuracy",
        "train_seconds": "train-all-time",
    }
    half_data = {column.replace("test", "half_data_test"): key for column, key in usual.items()}
    sources = {
        "cifar10-valid": (cifar10, half_data),
        "cifar10": (cifar10, {"test_accuracy": "test-accuracy"}),
        "cifar100": (cifar100, usual),
        "ImageNet16-120": (imagenet, usual),
    }
    cases = [case for case in golden("nats_api_samples")["cases"] if case["space"] == name]
    assert len(cases) > 50
    for case in cases:
        rows, columns = sources[case["dataset"]]
        runs = [
            row for row in rows if (row["architecture"], row["epochs"]) == (case["arch"], int(case["hp"]))
        ]
        assert runs[0]["params"] == round(case["params_millions"] * 1e6)
        for column, key in columns.items():
            values = [run[column] * (100 if column.endswith("accuracy") else 1) for run in runs]
            answers = values if case["is_random"] else [sum(values) / len(values)]  # a seed, or the mean
            assert pytest.approx(case["info"][key]) in answers


# Parquet, and what all imports share


def parquet(path, dataset="Flowers", count=2, **columns):
    columns = {"val_accuracy": [0.5] * count} | columns
    rows = {"architecture": WIDTHS[:count], "epochs": [5] * count, "repeat": [0] * count} | columns
    pq.write_table(pa.table(rows, metadata={"space": "nats-size", "dataset": dataset}), path)
    return path


def test_a_parquet_table_gets_its_data_sets_name(tmp_path):
    source = parquet(tmp_path / "mine.parquet", notes=["a", None])
    [path] = import_tables(str(source))
    assert open_table("flowers", NatsSize()).digest == open_table(str(source), NatsSize()).digest
    assert pq.read_table(path)["notes"].to_pylist() == ["a", None]
    with pytest.raises(UserError, match="cifar100, flowers, imagenet16"):
        open_table("flower", NatsSize())


def test_a_complete_table_imports_without_a_warning(real_data, capsys):
    import_tables(real_data / "tables" / "nats-topology-cifar10.parquet")
    assert not capsys.readouterr().err
    assert open_table("cifar10", NatsTopology()).best("test_accuracy") == pytest.approx(0.9437, abs=1e-4)


def test_damage_to_an_imported_table_is_noticed_and_mended_by_importing(tmp_path):
    source = parquet(tmp_path / "mine.parquet")
    [path] = import_tables(source)
    column = pq.read_metadata(path).row_group(0).column(3)
    written(path, flipped(path.read_bytes(), column.data_page_offset + column.total_compressed_size - 1))
    with pytest.raises(UserError, match="damaged"):
        open_table("flowers", NatsSize())
    import_tables(source)
    assert open_table("flowers", NatsSize()).best("val_accuracy") == 0.5


def test_a_table_is_never_replaced_by_a_smaller_one(tmp_path):
    import_tables(parquet(tmp_path / "a.parquet"))
    [path] = import_tables(parquet(tmp_path / "a.parquet", count=3, params=[1, 2, 3]))
    before = path.read_bytes()
    with pytest.raises(UserError, match="2 rows against 3"):
        import_tables(parquet(tmp_path / "a.parquet", params=[1, 2]))
    with pytest.raises(UserError, match="lacks params"):
        import_tables(parquet(tmp_path / "a.parquet", count=3))
    assert path.read_bytes() == before


def test_one_refused_table_stops_all_three(tmp_path, home):
    *others, last = import_tables(write_nats_folder(tmp_path / "more", WIDTHS))
    for path in others:
        path.unlink()
    with pytest.raises(UserError, match="smaller"):
        import_tables(write_nats_folder(tmp_path / "fewer", WIDTHS[:1]))
    assert files_in(home) == [last]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda folder: folder / "absent.tar", "no file or folder"),
        (lambda folder: folder, "not a whole NATS-Bench download"),
        (
            lambda folder: [write_nats_folder(folder / name, WIDTHS) for name in "ab"] and folder,
            "one at a time",
        ),
        (lambda folder: written(folder / "NATS-tss-v1_0-3ffb9.pickle.pbz2", b"BZh"), "-simple.tar"),
        (lambda folder: parquet(folder / "a.parquet", val_accuracy=[50, 60]), "percentage"),
        (lambda folder: parquet(folder / "a.parquet", dataset="../flowers"), "part of a file's name"),
    ],
)
def test_what_cannot_be_imported_is_refused(tmp_path, home, make, message):
    with pytest.raises(UserError, match=message):
        import_tables(make(tmp_path))
    assert not files_in(home)
