import pytest
from PIL import Image

from lightning_nas.data.listing import Selection, list_images
from lightning_nas.data.splitting import TEST, TRAIN, VAL
from lightning_nas.errors import UserError

LABELS = ["cat", "dog", "dog", "cat", "dog", "cat"]
NAMES = [f"set/images/{number:03}.png" for number in range(6)]


def add_images(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8)).save(root / name)


@pytest.fixture
def root(tmp_path):
    add_images(tmp_path / "root", NAMES)
    return tmp_path / "root"


def table(header="path,label\n", row="{path},{label}\n", labels=LABELS, **columns):
    cells = [{"n": n, "path": NAMES[n]} | {key: columns[key][n] for key in columns} for n in range(6)]
    return header + "".join(row.format(label=label, **c) for label, c in zip(labels, cells, strict=True))


def listed(root, text, file="set/labels.csv", **settings):
    (root / file).write_bytes(text if isinstance(text, bytes) else text.encode())
    return list_images(root, Selection(**{"labels": file} | settings))


def classes(root, text, **settings):
    return [entry.class_name for entry in listed(root, text, **settings).entries]


def refusal(root, text, **settings):
    with pytest.raises(UserError) as caught:
        listed(root, text, **settings)
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("", "{path},{label}\n"),
        ("\ufeffpath,label\r\n", "{path},{label}\r\n"),
        ("path,label\r", "{path},{label}\r"),
        ("sep=;\nDatei;Tier\n", "{path};{label}\n"),
        ("class\tfile\n", "{label}\t{path}\n"),
        ("", "{path}    {label}\n"),
        ("file name    kind of pet\n", "  {path}   {label}  \n"),
        ("", "{path} {label}\n"),
        ('"path","label"\n', '"{path}", "{label}"\n'),
        ("My pets, 2024,,\n,,\n\n,path,label,\n", ", {path} , {label} ,\n,,,\n\n"),
        (",id,label\n", "{n},{n:03},{label}\n"),
        ("id,has_collar,Class Name\n", "{n},yes,{label}\n"),
        ("", "{n}.0,{label}\n"),
        ("", "{n:03}.PNG,{label}\n"),
        ("", "images/{n:03}.png,{label}\n"),
        ("", ".\\images\\{n:03}.png,{label}\n"),
        ("", "C:\\Users\\me\\images\\{n:03}.png,{label}\n"),
        ("", "/home/me/{path},{label}\n"),
        ("", "{path},{label}\n{path},{label}\n"),
    ],
)
def test_a_table_is_read_however_it_was_saved(root, header, row, caplog):
    entries, unused = listed(root, table(header, row))
    assert [(e.name, e.class_name, e.part, e.group) for e in entries] == [
        (name, label, TRAIN, None) for name, label in zip(NAMES, LABELS, strict=True)
    ]
    assert not unused
    assert not caplog.messages


def test_the_file_is_sought_in_the_current_folder_and_then_in_the_root(root, workspace):
    assert classes(root, table(), file="labels.csv") == LABELS
    (workspace / "labels.csv").write_text(table(labels="aaabbb"))
    assert classes(root, table(), file="labels.csv") == list("aaabbb")


def test_spellings_of_one_label_are_one_class(root, caplog):
    assert classes(root, table(labels=["1", "1.0", "1", "0", "0.00", "0"])) == list("111000")
    assert "1 = 1.0" in caplog.text
    assert classes(root, table(labels=["cat", "dog", "Dog", "CAT", "dog", "cat"])) == LABELS
    assert classes(root, table(labels="aAaAaA")) == list("aAaAaA")


def test_one_hot_columns_are_read(root):
    ticks = ["1.0,0.0" if label == "cat" else "0,1" for label in LABELS]
    assert classes(root, table("image,cat,dog\n", labels=ticks)) == LABELS
    assert "line 7 marks cat and dog" in refusal(root, table("image,cat,dog\n", labels=[*ticks[:5], "1,1"]))


@pytest.mark.parametrize(
    ("header", "settings"),
    [
        ("file,pet,Split,Patient ID\n", {}),
        ("file,pet,use,owner\n", {"label_column": "Pet", "part_column": "use", "group_column": "owner"}),
        ("", {"label_column": 2, "group_column": "4"}),
    ],
)
def test_parts_and_groups_are_read(root, header, settings):
    parts, groups = ["train", "", "Validation", "dev", "test", "TEST"], ["7", "7.0", "b", "b", "", "c"]
    entries = listed(root, table(header, "{path},{label},{p},{g}\n", p=parts, g=groups), **settings).entries
    assert [entry.class_name for entry in entries] == LABELS
    assert [entry.part for entry in entries] == [TRAIN, TRAIN, VAL, VAL, TEST, TEST]
    assert [entry.group for entry in entries] == ["7", "7", "b", "b", None, "c"]


def test_a_class_called_train_is_no_part(root):
    labels = ["train", "bus"] * 3
    assert classes(root, table("", labels=labels)) == labels


def test_parts_follow_the_folders_without_a_column(root):
    add_images(root, ["test/a.png"])
    assert [e.part for e in listed(root, table() + "a,cat\n").entries] == [TRAIN] * 6 + [TEST]


def test_ids_of_train_csv_mean_the_train_folder(tmp_path):
    add_images(tmp_path, [f"{part}/{number}.jpg" for part in ("train", "test") for number in range(6)])
    text = table("id,label\n", "{n},{label}\n")
    assert [e.name for e in listed(tmp_path, text, "train.csv").entries] == [
        f"train/{n}.jpg" for n in range(6)
    ]
    assert "could be test/0.jpg, train/0.jpg" in refusal(tmp_path, text, file="labels.csv")


def test_an_id_means_the_file_that_is_spelt_like_it(root):
    add_images(root, ["set/images/1.png"])
    assert classes(root, table("", "{n:03},{label}\n") + "1,bird\n") == [*LABELS, "bird"]


def test_missing_files_and_empty_labels_are_named(root, caplog):
    text = table("path,label\nother/000.png,dog\n", labels=["cat", "dog", "", "#N/A", "dog", "cat"])
    entries, unused = listed(root, text)
    assert [entry.class_name for entry in entries] == ["cat", "dog", "dog", "cat"]
    assert unused == dict.fromkeys(NAMES[2:4], "no label")
    missing, unlabelled = caplog.messages
    assert "other/000.png (line 2)" in missing
    assert NAMES[2] in unlabelled


def test_rows_of_excluded_images_are_passed_over(root, caplog):
    assert classes(root, table(), exclude="000.png") == LABELS[1:]
    assert not caplog.messages


def test_a_column_setting_finds_the_table_and_no_setting_names_it(root):
    add_images(root, ["doc/overview.png"])
    (root / "requirements.txt").write_text("numpy 2\n")
    text = table("", "images/{n:03}.png  {label}   {kind}\n", kind="xxxyyy")
    assert classes(root, text, labels=None, label_column=2) == LABELS
    message = refusal(root, text, labels=None)
    assert "--data.labels 'set/labels.csv'" in message
    assert "--data.label_column to one of 2 (cat, dog), 3 (x, y)" in message
    assert "Several tables" in refusal(root, text, file="more.csv", labels=None, label_column=2)


def test_a_table_does_not_override_class_folders(tmp_path):
    add_images(tmp_path, [f"{'ab'[n % 2]}/{n}.png" for n in range(6)])
    assert classes(tmp_path, table(row="{n}.png,{label}\n"), file="notes.csv", labels=None) == list("aaabbb")


@pytest.mark.parametrize(
    ("text", "settings", "words"),
    [
        (table(), {"labels": "gone.csv"}, "no label file"),
        ("", {}, "names images"),
        ("path,label\nx.png,cat\n", {}, "names images"),
        (table("", "{path}\n"), {}, "no column of labels"),
        (table("path,patient\n"), {}, "no column of labels"),
        (table(labels=["é"] * 6).encode("cp1252"), {}, "CSV UTF-8"),
        (table().encode("utf-16"), {}, "CSV UTF-8"),
        (table() + f"{NAMES[0]},dog\n", {}, "lines 2 and 8"),
        (table(labels=[*LABELS[:5], "cat, big"]), {}, "line 7 has more cells"),
        (table(labels=[*LABELS[:4], '"dog', "cat"]), {}, "quotes"),
        (table(), {"label_column": "kind"}, "2 (label: cat, dog)"),
        (table(), {"label_column": 0}, "--data.label_column"),
        (table("path,label,class\n", "{path},{label},{n}\n"), {}, "--data.label_column"),
        (
            table("left,right,label\n", "{path},{other},{label}\n", other=NAMES[::-1]),
            {},
            "--data.path_column",
        ),
        (table("path,label,split\n", "{path},{label},{p}\n", p=["train"] * 5 + ["tset"]), {}, "line 7"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(root, text, settings, words):
    assert words in refusal(root, text, **settings)


@pytest.mark.parametrize(
    ("title", "parts"), [("is_valid", [VAL, TRAIN]), ("is_test", [TEST, TRAIN]), ("is_train", [TRAIN, TEST])]
)
def test_a_column_of_ticks_gives_the_parts(root, title, parts):
    text = table(f"path,label,{title}\n", "{path},{label},{tick}\n", tick=[True] * 2 + [False] * 4)
    assert [entry.part for entry in listed(root, text).entries] == [parts[0]] * 2 + [parts[1]] * 4


def test_codes_are_not_read_as_fractions(root):
    assert classes(root, table(labels=["1.1", "1.10"] * 3)) == ["1.1", "1.10"] * 3
