import re
import shutil
import zlib
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from lightning_nas.data.listing import Selection, list_images, mask_pixels
from lightning_nas.data.splitting import TEST, TRAIN, VAL
from lightning_nas.errors import UserError
from lightning_nas.reports.page import page

PETS = {("cat", TRAIN): 4, ("dog", TRAIN): 4}
TESTED_PETS = PETS | {("cat", TEST): 4, ("dog", TEST): 4}


def photo(rng):
    return rng.integers(256, size=(16, 16, 3), dtype=np.uint8)


def drawing(rng):
    return (rng.integers(2, size=(4, 4), dtype=np.uint8) * 255).repeat(4, 0).repeat(4, 1)


def blank(rng):
    return np.zeros((16, 16), np.uint8)


def regions(rng):
    return rng.integers(5, size=(4, 4), dtype=np.uint8).repeat(4, 0).repeat(4, 1)


def expanded(pattern):
    """As a shell expands {a,b}."""
    if not (choice := re.search(r"\{(.*?)\}", pattern)):
        return [pattern]
    return [name for word in choice[1].split(",") for name in expanded(pattern.replace(choice[0], word))]


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


def fill(root, *patterns, pixels=photo, count=4):
    """A pattern names folders, or files with # for their number."""
    for pattern in (name for given in patterns for name in expanded(given)):
        for number in range(count):
            name = pattern.replace("#", str(number)) if "#" in pattern else f"{pattern}/{number}.png"
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels(np.random.default_rng(zlib.crc32(name.encode())))).save(root / name)
    return root


def counts(root, **settings):
    return Counter((e.class_name, e.part) for e in list_images(root, Selection(**settings)).entries)


def reasons(root, **settings):
    return Counter(list_images(root, Selection(**settings)).unused.values())


def refusal(root, **settings):
    with pytest.raises(UserError) as caught:
        list_images(root, Selection(**settings))
    assert "\n" not in str(caught.value)
    return str(caught.value)


def advised(root, setting):
    return {setting: re.search(f"--data.{setting} '(.*?)'", refusal(root))[1]}


@pytest.mark.parametrize(
    "folders",
    [
        "{train,test}/{cat,dog}",
        "archive/archive/{train,test}/{train,test}/{cat,dog}",
        "{training_set,test_set}/{training_set,test_set}/{cat,dog}",
        "{seg_train,seg_test}/{seg_train,seg_test}/{cat,dog}",
        "{TrainData,TestData}/{cat,dog}",
        "{traindata,testdata}/{cat,dog}/{cat,dog}",
        "{train2017,test2017}/images/{cat,dog}",
        "{Training Set,Testing Set}/{cat,dog}",
        "{pets_train,pets_test}/{cat,dog}",
    ],
)
def test_parts_are_read_under_their_usual_names(root, folders):
    assert counts(fill(root, folders)) == TESTED_PETS


@pytest.mark.parametrize("above", ["photos/photos", "train", "test", "data/train/train"])
def test_folders_around_the_classes_are_passed_through(root, above):
    assert counts(fill(root, above + "/{cat,dog}")) == PETS


def test_entries_are_sorted_by_name_and_keep_their_subfolders(root):
    entries = list_images(fill(root, "cat/{2019,2020}", "cat b", count=1)).entries
    assert [e.name for e in entries] == ["cat b/0.png", "cat/2019/0.png", "cat/2020/0.png"]
    assert [(e.path, e.class_name) for e in entries[1:2]] == [(root / "cat/2019/0.png", "cat")]


def test_a_test_folder_may_have_one_class(root):
    fill(root, "train/{cat,dog}", "test/test/Cat/2019")
    assert counts(root) == PETS | {("cat", TEST): 4}


def test_letter_case_joins_classes_across_parts_but_not_within_train(root, tmp_path):
    assert counts(fill(root, "train/{cat,dog}", "test/{Cat,DOG}")) == TESTED_PETS
    letters = fill(tmp_path / "letters", "train/{a,A}", "test/A")
    if len(list((letters / "train").iterdir())) == 2:  # Some file systems cannot tell them apart.
        assert counts(letters) == {("a", TRAIN): 4, ("A", TRAIN): 4, ("A", TEST): 4}


@pytest.mark.parametrize(
    "flat",
    ["test", "test1", "test/test", "test/images", "test/unknown", "seg_pred/seg_pred", "unlabeled", "val"],
)
def test_an_unlabelled_folder_beside_parts_is_left_out_with_one_warning(root, flat, caplog):
    assert counts(fill(root, "train/{cat,dog}", flat)) == PETS
    [warning] = caplog.messages
    assert f"no label: {flat}/0.png" in warning


@pytest.mark.parametrize("flat", ["test1", "test_images", "Unlabelled", "to_predict"])
@pytest.mark.parametrize("above", ["", "labelled/"])
def test_an_unlabelled_folder_beside_classes_is_no_class(root, flat, above):
    assert counts(fill(root, above + "{cat,dog}", flat)) == PETS


@pytest.mark.parametrize("above", ["", "my data (1)/"])
def test_a_folder_called_test_beside_classes_is_settled_by_either_advised_setting(root, above):
    fill(root, above + "{cat,dog,test}")
    assert counts(root, **advised(root, "exclude")) == PETS
    assert counts(root, **advised(root, "label_pattern")) == PETS | {("test", TRAIN): 4}


@pytest.mark.parametrize(
    "classes",
    ["bus,train", "valid,invalid", "test1,test2", "test tube,toy train", "known,unknown", "logs,bark"],
)
def test_classes_may_sound_like_something_else(root, classes):
    assert counts(fill(root, f"{{{classes}}}")) == {(name, TRAIN): 4 for name in classes.split(",")}


def test_a_class_in_a_part_may_be_called_train_or_test(root):
    assert len(counts(fill(root, "train/{bus,train,test}", "test/{bus,train,test}"))) == 6


def test_labels_in_file_names_are_read_by_the_advised_pattern(root):
    fill(root, "train/{cat,dog}.#.jpg", "test1/#.jpg")
    assert "(cat, dog)" in refusal(root)
    assert counts(root, **advised(root, "label_pattern")) == PETS
    assert reasons(root, label_pattern="cat|dog") == {"no label": 4}
    assert counts(fill(root, "test/{cat,dog}.#.jpg"), label_pattern=r"^(\w+)\.\d+\.") == TESTED_PETS


def test_a_table_in_the_val_folder_labels_it(root):
    fill(root, "train/{cat,dog}/images", "{val,test}/images/#.JPEG")
    rows = (f"{number}.JPEG\t{name}\t0\t15\n" for number, name in enumerate(["cat", "dog", "dog", "dog"]))
    (root / "val/val_annotations.txt").write_text("".join(rows))
    assert counts(root) == PETS | {("cat", VAL): 1, ("dog", VAL): 3}


@pytest.mark.parametrize("pixels", [drawing, blank, regions])
@pytest.mark.parametrize(
    ("photos", "masks"),
    [
        ("{cat,dog}/Imgs/#.jpg", "{cat,dog}/Imgs/#.png"),
        ("{cat,dog}/#.png", "{cat,dog}/#.bmp"),
        ("{cat,dog}", "{cat,dog}/#_mask.png"),
        ("{cat,dog}/#.jpg", "{cat,dog}/#-GT.png"),
        ("{cat,dog}", "{cat,dog}/#_seg_1.png"),
        ("{cat,dog}", "{cat,dog}/mask_#.png"),
        ("{cat,dog}/images", "{cat,dog}/masks"),
        ("{cat,dog}", "{cat,dog}/Lung Masks/m#.png"),
        ("images/{cat,dog}", "masks/{cat,dog}"),
        ("train/{cat,dog}", "ground_truth/{cat,dog}/#_mask.png"),
        ("{cat,dog}/{cat,dog}#.png", "masks/{cat,dog}#.png"),
    ],
)
def test_masks_are_left_out(root, photos, masks, pixels):
    fill(fill(root, photos), masks, pixels=pixels)
    entries, unused = list_images(root)
    assert Counter((entry.class_name, entry.part) for entry in entries) == PETS
    assert all(Image.open(entry.path).mode == "RGB" for entry in entries)
    assert list(unused.values()) == ["mask"] * 8


def test_masks_are_known_as_jpegs_without_their_photos_and_beside_drawings(root, tmp_path):
    fill(fill(root, "{cat,dog}/#.jpg"), "cat/#.png", "dog/#_mask.jpg", pixels=drawing, count=5)
    assert counts(root) == PETS
    assert counts(root, exclude="0.jpg") == {("cat", TRAIN): 3, ("dog", TRAIN): 3}
    assert counts(fill(tmp_path / "drawings", "{cat,dog}/{images,masks}", pixels=drawing)) == PETS


def test_masks_can_be_asked_for(root):
    fill(fill(root, "{cat,dog}/images"), "{cat,dog}/masks", pixels=drawing)
    assert all("masks" in entry.name for entry in list_images(root, Selection(include="masks")).entries)


@pytest.mark.parametrize("pixels", [photo, drawing])
@pytest.mark.parametrize(
    "files", ["{mask,face}", "{with_mask,without_mask}", "{mask,train,bus}", "{cat,dog}/#.{jpg,png}"]
)
def test_what_only_sounds_like_a_mask_is_kept(root, files, pixels):
    assert not reasons(fill(root, files, pixels=pixels))


def test_a_flat_picture_beside_its_resaved_copy_or_an_unrelated_photo_is_kept(root):
    fill(root, "cat", pixels=lambda rng: regions(rng) * 20 + 80)
    for path in list(root.glob("cat/*")):
        Image.open(path).save(path.with_suffix(".jpg"))
    fill(fill(root, "dog/#.jpg"), "dog", pixels=lambda rng: drawing(rng)[:8])
    assert not reasons(root)


def test_masks_are_told_from_photos_of_the_same_suffix(root):
    fill(fill(root, "{cat,dog}/#.jpg", "dog"), "cat", pixels=drawing)
    assert counts(root) == {("cat", TRAIN): 4, ("dog", TRAIN): 8}


def test_only_a_sample_of_the_masks_is_opened(root, monkeypatch):
    fill(fill(root, "{cat,dog}/#.jpg", count=200), "{cat,dog}", pixels=drawing, count=200)
    paths, opened = set(), mask_pixels.opened
    monkeypatch.setattr(mask_pixels, "opened", lambda path: paths.add(path) or opened(path))
    assert reasons(root) == {"mask": 400}
    assert len(paths) < 120


@pytest.mark.parametrize(
    "written",
    [
        "logs/photos/version_0/",
        "logs/photos/version_0/.lock",
        "out/first/.lock",
        "out/{run.json,config.yaml,samples.png,report/chart.png,retrain/plan.json}",
        "out/{study.json,report/chart.png}",
        "cat/out/{plan.json,result.json,confusion.png}",
        "{run.json,report/chart.png}",
    ],
)
def test_our_own_folders_are_no_classes(root, written):
    fill(root, "{cat,dog}")
    for name in expanded(written):
        (root / name.rpartition("/")[0]).mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    assert counts(root) == PETS


def test_a_copied_report_and_the_cache_are_no_classes(root, monkeypatch):
    fill(root, "{cat,dog,results}")
    (root / "results/index.html").write_text(page("A run", "", [], {}), encoding="utf-8")
    monkeypatch.setenv("LIGHTNING_NAS_HOME", str(root / "var/store"))
    (root / "var/store/images").mkdir(parents=True)
    assert counts(root) == PETS


@pytest.mark.parametrize("name", ["plan.json", ".lock", "index.html"])
def test_a_file_named_as_one_of_ours_does_not_hide_a_class(root, name):
    (fill(root, "{cat,dog}") / "cat" / name).touch()
    assert counts(root) == PETS


@pytest.mark.parametrize(
    ("folders", "original", "copy"),
    [
        ("{cat,dog}", "", "pets"),
        ("{cat,dog}", "", "cat/old/all"),
        ("{cat,dog}", "cat", "cat - Copy"),
        ("data/{train,test}/{cat,dog}", "data", "data/data"),
        ("{train,test}/{cat,dog}", "train", "train/train"),
        ("{train,test}/{cat,dog}", "train", "train (1)"),
    ],
)
def test_a_copy_of_the_data_is_left_out(root, tmp_path, folders, original, copy):
    entries = list_images(fill(root, folders)).entries
    shutil.copytree(shutil.copytree(root / original, tmp_path / "copy"), root / copy)
    assert list_images(root).entries == entries
    assert set(reasons(root)) == {"copied folder"}


@pytest.mark.parametrize("other", ["pets/{cat,dog}", "split/{train,test}/{cat,dog}"])
def test_another_version_of_the_data_is_refused(root, other):
    fill(root, "{cat,dog}", other)
    assert counts(root, **advised(root, "exclude")) == PETS


@pytest.mark.parametrize(
    "settings",
    [
        {"exclude": ["OLD", "*_small.png", "empty", "*.heic"]},
        {"exclude": ["old\\**", "./cat/old", "dog/*_small.*", "/empty/", "dog/*.HEIC"]},
        {"include": ["/cat/*.png", "/dog/?.png"]},
        {"include": ["cat", "dog"], "exclude": ["old/", "dog/*", "!dog/?.png"]},
    ],
)
def test_patterns_choose_images_without_a_warning(root, settings, caplog):
    fill(root, "{cat,dog,old,cat/old}", "dog/#_small.png")
    (root / "empty").mkdir()
    (root / "dog/phone.HEIC").touch()
    assert counts(root, **settings) == PETS
    assert reasons(root, **settings) == {"excluded": 13}
    assert not caplog.messages


@pytest.mark.parametrize("data_set", ["data/{cat,dog}", "pets/train/{cat,dog}"])
def test_a_data_set_beside_other_pictures_is_read_by_the_advised_setting(root, data_set):
    fill(root, data_set, "figures")
    assert counts(root, **advised(root, "include")) == PETS


def test_a_link_to_nowhere_is_refused_unless_excluded(root):
    (fill(root, "{cat,dog}") / "birds").symlink_to(root / "gone")
    assert "birds cannot be read" in refusal(root)
    assert counts(root, exclude="birds") == PETS


@pytest.mark.parametrize(
    ("folders", "settings", "words"),
    [
        (["{cat,dog}"], {"exclude": ["cat", "dgo"]}, "'dgo' matches nothing"),
        (["{cat,dog}"], {"exclude": "*.png"}, "leave no image"),
        (["{cat,dog}"], {"label_pattern": "("}, "no regular expression"),
        (["{cat,dog}"], {"label_pattern": "bird"}, "finds nothing"),
        (["{cat,dog}"], {"label_pattern": "cat", "labels": "a.csv"}, "both are set"),
        (["cat"], {}, "only the class 'cat'"),
        (["{train,test}"], {}, "no folders for two or more classes"),
        (["{val,test}/{cat,dog}"], {}, "no train folder"),
        (["train/{cat,dog}", "extra"], {}, "--data.exclude '/extra'"),
        (["{cat,dog}", "{train,test}/{cat,dog}"], {}, '["/cat", "/dog"]'),
        (["train", "test/{cat,dog}"], {}, "train/ has no class folders"),
        (["train/{cat,dog}", "test/bird"], {}, "test/bird"),
        (["train/{cat,dog}", "val/cat"], {}, "no images of dog"),
        (["train/good", "test/{good,bent}"], {}, "--data.include test"),
        (["{toy train,test tube}/{old,new}"], {}, "could be classes, or parts"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(root, folders, settings, words):
    assert words in refusal(fill(root, *folders), **settings)


@pytest.mark.parametrize("layout", ["{cat,dog}/{train,test}", "{trn,tst}/{cat,dog}"])
def test_parts_inside_the_classes_or_abbreviated(root, layout):
    assert counts(fill(root, layout)) == TESTED_PETS


@pytest.mark.parametrize("versions", ["{fold1,fold2}", "{raw,processed}"])
def test_versions_of_a_data_set_are_no_classes(root, versions):
    with pytest.raises(UserError, match="hold the same folders") as caught:
        counts(fill(root, versions + "/{cat,dog}"))
    include, pattern, _ = re.findall("'(.*?)'", str(caught.value))
    assert counts(root, include=include) == PETS
    assert counts(root, label_pattern=pattern) == dict.fromkeys(PETS, 8)


@pytest.mark.parametrize("masks", ["img/#_m.png", "img/#Mask.png", "lbl", "ann"])
def test_masks_under_short_names(root, masks):
    fill(root, "{cat,dog}/img")
    assert counts(fill(root, "{cat,dog}/" + masks, pixels=drawing)) == PETS
