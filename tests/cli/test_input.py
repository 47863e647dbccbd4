"""Input as people write it reads as the clean form does, or is refused with its cause."""

import random
from contextlib import suppress

import pyarrow as pa
import pytest
import yaml
from benchmark_files import frame, nasbench101_record
from helpers import ROOT, journal, run

from lightning_nas.cli.config_files import find_config, read_config
from lightning_nas.engine.budget import Budget
from lightning_nas.engine.trials import Trial
from lightning_nas.errors import UserError
from lightning_nas.spaces import NasBench101, NatsSize, NatsTopology
from lightning_nas.storage.journal import Journal
from lightning_nas.tables import open_table
from lightning_nas.tables.nasbench101 import _decode
from lightning_nas.tables.parquet import write_rows
from lightning_nas.tables.tfrecord import read_records

CLEAN = """\
model:
  space: NatsTopology  # größer
  searcher:
    class_path: NasEaFa
    init_args:
      start: largest
      surrogate: {class_path: XGBoost, init_args: {trees: 10, learning_rate: 0.001}}
  evaluator: TableLookup
  budget:
    evaluations: 400000
    wall_time: '0:15:00'
"""
ARCHITECTURES = [
    (NasBench101, "conv3x3,maxpool3x3:0-1,0-3,1-2,2-3"),
    (NatsSize, "8:16:16:48:24"),
    (NatsTopology, "|nor_conv_3x3~0|+|none~0|skip_connect~1|+|none~0|avg_pool_3x3~1|nor_conv_1x1~2|"),
]
ROUNDS = 200


@pytest.fixture
def understood(workspace, capsys):
    def settings(text, *options):
        (workspace / "c.yaml").write_bytes(text.encode())
        with pytest.raises(SystemExit) as ended:
            run("fit", "--config", "c.yaml", *options, "--print_config")
        return ended.value.code or yaml.safe_load(capsys.readouterr().out)

    return settings


def test_other_spellings_of_a_config_read_the_same(understood):
    clean = understood(CLEAN)
    assert clean["model"]["budget"]["evaluations"] == 400_000
    untidy = CLEAN.lower().replace("400000", "4e5").replace("0.001", "1e-3").replace("'", "")
    untidy = untidy.replace(": ", ":\xa0")
    assert understood("\ufeff" + untidy.replace("\n", "\r\n")) == clean
    assert (
        understood(CLEAN.replace("400000", "400_000").replace("10,", "010,").replace("  #", "\t#")) == clean
    )
    options = ["--model.space=NATSTOPOLOGY", "--model.budget.evaluations", "4e5"]
    assert understood(CLEAN, *options, "--model.searcher.surrogate.trees", "1e1") == clean


def test_a_path_that_looks_like_a_class_or_a_number_is_kept(understood):
    config = understood(CLEAN, "--data", "cifar10", "--data.root", "cifar10", "--run_dir", "4e5")
    assert (config["data"]["init_args"]["root"], config["run_dir"]) == ("cifar10", "4e5")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing yet\n", "has no settings"),
        (CLEAN + "  budget: {seconds: 5}\n", "`budget` twice, on lines 9 and 12"),
        (CLEAN.replace("    evaluations", "\tevaluations"), "Line 10 .* tab"),
        (CLEAN.replace("trees: 10", "trees:10"), "Line 7 .* space after the colon"),
        (CLEAN.replace("  evaluator", " evaluator"), "Line 8 .* indents"),
    ],
)
def test_what_is_not_clear_yaml_is_named(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        read_config(tmp_path / "c.yaml")


def test_a_timer_is_saved_in_the_config_and_read_back(workspace):
    model = "--model.space", "NatsTopology", "--model.evaluator", "TableLookup", "--model.budget.evaluations"
    run("fit", *model, 1, "--run_dir", "run", "--trainer.callbacks", "Timer")
    run("fit", "--config", "run/config.yaml", "--run_dir", "run", "--model.budget.evaluations", 2)
    assert len(journal(workspace / "run")) == 2


def test_ambiguous_values_are_named(understood):
    assert "0:15:00 or 15:00:00" in understood(CLEAN.replace("'0:15:00'", "15:00"))
    assert "model.budget.evaluations" in understood(CLEAN.replace("400000", "4.5"))
    assert "begin with ~/" in understood(CLEAN, "--run_dir", "~my-runs/first")


def test_configs_are_found_by_name_and_the_users_own_come_first(workspace):
    (workspace / "quickstart").mkdir()
    assert find_config("quickstart") == ROOT / "configs/quickstart.yaml"
    assert find_config("CIFAR10/cpu") == ROOT / "configs/cifar10/cpu.yaml"
    (workspace / "quickstart.yaml").touch()
    assert find_config("quickstart").resolve() == workspace / "quickstart.yaml"
    with pytest.raises(UserError, match=r"'quikstart'.*quickstart, .*studies/thesis-nats"):
        find_config("quikstart")


def test_paths_may_have_a_tilde_and_spaces(workspace, monkeypatch):
    monkeypatch.setenv("HOME", str(workspace))
    (workspace / "my changes.yaml").write_text("run_dir: ~/my runs/a\nmodel: {budget: {evaluations: 2}}")
    run("fit", "--config", "quickstart", "--config", "~/my changes.yaml")
    assert len(journal(workspace / "my runs/a")) == 2


@pytest.mark.parametrize(
    "arguments",
    [
        "fit --config quickstart --model.searcher GeneticAlgorithm --model.searcher.population_size 1e9",
        "fit --config quickstart --model.space NasBench101 --model.space.width 1e6",
        "fit --config quickstart --model.evaluator Naswt --model.evaluator.batch_size 1e6",
        "fit --config cifar10/cpu --data.batch_size 1e6",
        "fit --config quickstart --data ImageFolder --data.root . --data.image_size 1e6",
        "study --config studies/guided-batches --seeds 1e9",
    ],
)
def test_an_absurd_size_is_refused_at_once(workspace, arguments):
    with pytest.raises(SystemExit, match=r"may be at most [\d,]+, but is 1,000,000"):
        run(*arguments.split())
    assert not list(workspace.glob("logs/*/*"))


@pytest.mark.parametrize(("space", "text"), ARCHITECTURES)
def test_stray_spaces_and_quotes_leave_an_architecture_the_same(space, text):
    rng, space = random.Random(0), space()
    for quote in ("", "'", '"'):
        spaced = "".join(letter + rng.choice(["", "", " ", "\t", "\r\n", "\xa0"]) for letter in text)
        assert str(space.parse(f" {quote}{spaced}{quote}\n")) == text


def damaged(original):
    """Copies with a few bytes changed, dropped or repeated, or with a piece that parsers trip on."""
    rng = random.Random(0)
    traps = [b"9" * 5000, b"[" * 2000, b"\n", b"\0", b"-", b":", b"null", b'""', b"NaN", "²٣".encode()]
    for _ in range(ROUNDS):
        data = bytearray(original)
        for _ in range(rng.randint(1, 3)):
            start = rng.randrange(len(data) + 1)
            piece = slice(start, start + rng.choice([0, 1, 1, 4]))
            size = len(data[piece])
            data[piece] = rng.choice([b"", rng.randbytes(size), data[piece] * 2, rng.choice(traps)])
        yield bytes(data)


@pytest.mark.parametrize(("space", "text"), ARCHITECTURES)
def test_a_damaged_architecture_is_refused_or_is_another_one(space, text):
    space = space()
    for data in damaged(text.encode()):
        with suppress(UserError):
            architecture = space.parse(data.decode(errors="replace"))
            assert space.parse(str(architecture)) == architecture


def test_a_damaged_wall_time_is_refused_or_is_a_time():
    for data in damaged(b"1:02:03"):
        with suppress(UserError):
            assert 0 < float(Budget(wall_time=data.decode(errors="replace")).wall_seconds) < 1e12
    assert Budget(wall_time="1:02:03").wall_seconds == 3723


def test_a_damaged_config_is_refused_or_is_yaml(tmp_path):
    for data in damaged(CLEAN.encode()):
        (tmp_path / "c.yaml").write_bytes(data)
        with suppress(UserError):
            assert isinstance(yaml.compose(read_config(tmp_path / "c.yaml")), yaml.MappingNode)


def test_a_damaged_tfrecord_gives_no_wrong_record(tmp_path):
    payloads = [b"first", b"", b"third" * 9]
    for data in damaged(b"".join(map(frame, payloads))):
        (tmp_path / "records").write_bytes(data)
        with suppress(UserError):
            assert set(read_records(tmp_path / "records")) <= set(payloads)


def test_a_foreign_record_is_refused_or_is_one_run(tmp_path):
    record = nasbench101_record("f" * 32, 108, "0100", "input,output", 0.5, 0.5, 60, 1000)[12:-4]
    for data in damaged(record):
        with suppress(UserError):
            assert len(_decode(tmp_path, [data])[1]) == 1


def test_a_damaged_journal_is_refused_or_holds_trials(tmp_path):
    written = Journal(tmp_path / "trials.jsonl")
    for index in range(2):
        written.append(Trial(index, "8:8:8:8:8", "ok", 0.5, 12, 1.5)._asdict())
    written.close()
    for data in damaged(written.path.read_bytes()):
        written.path.write_bytes(data)
        with suppress(UserError):
            for trial in Journal(written.path).trials():
                assert isinstance(
                    trial.index + trial.epochs + trial.cost_seconds + trial.fitness_or_worst, float | int
                )


def test_a_damaged_table_gives_no_wrong_accuracy(tmp_path):
    path, space = tmp_path / "table.parquet", NatsSize()
    rows = {
        "architecture": ["8:8:8:8:8"] * 2,
        "epochs": [9, 9],
        "repeat": [0, 1],
        "val_accuracy": [0.5, 0.75],
    }
    write_rows(path, pa.table(rows), "nats-size", "flowers")
    for data in damaged(path.read_bytes()):
        path.write_bytes(data)
        with suppress(UserError):
            assert open_table(str(path), space).runs("8:8:8:8:8", 9) == {"val_accuracy": [0.5, 0.75]}
