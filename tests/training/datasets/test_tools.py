"""Each tool's export is read as it lies."""

import unicodedata

import pytest

from linescan.training.datasets import read_dataset
from tests.training.datasets.exports import BOX, YOLO, coco, mask, read, voc, write

SCRATCH = [("scratch", *BOX)]
COPY = "a_jpg.rf.0f3a9c"
LABEL_MAP = "# label:color_rgb:parts:actions\nbackground:0,0,0::\nscratch:250,50,83::\n"

# For each: a picture with a scratch, a clean one, and the other files.
EXPORTS = {
    "LabelImg, VOC": ("a.jpg", "b.jpg", {"a.xml": voc("scratch")}),
    "LabelImg, YOLO": ("a.jpg", "b.jpg", {"a.txt": YOLO, "classes.txt": "scratch\ndent\n"}),
    "CVAT, VOC": (
        "JPEGImages/a.jpg",
        "JPEGImages/b.jpg",
        {
            "Annotations/a.xml": voc("scratch", corners=("20.0", "10.2", "59.9", "20.0")),
            "Annotations/b.xml": voc(),
            "ImageSets/Main/default.txt": "a\nb\n",
            "labelmap.txt": LABEL_MAP,
        },
    ),
    "CVAT, VOC of polygons": (
        "JPEGImages/a.jpg",
        "JPEGImages/b.jpg",
        {
            "Annotations/a.xml": voc(),
            "Annotations/b.xml": voc(),
            "SegmentationClass/a.png": mask((83, 50, 250)),
            "SegmentationObject/a.png": mask((0, 0, 128)),
            "labelmap.txt": LABEL_MAP,
        },
    ),
    "CVAT, YOLO": (
        "obj_train_data/a.jpg",
        "obj_train_data/b.jpg",
        {
            "obj_train_data/a.txt": YOLO,
            "obj_train_data/b.txt": "",
            "obj.names": "scratch\n",
            "obj.data": "classes = 1\n",
            "train.txt": "data/obj_train_data/a.jpg\ndata/obj_train_data/b.jpg\n",
        },
    ),
    "CVAT, COCO": (
        "images/default/a.jpg",
        "images/default/b.jpg",
        {"annotations/instances_default.json": coco("a.jpg", "b.jpg")},
    ),
    "COCO, the same name in two splits": (
        "train2017/a.jpg",
        "val2017/a.jpg",
        {
            "annotations/instances_train2017.json": coco("a.jpg"),
            "annotations/instances_val2017.json": coco("a.jpg", category_id=0).replace(
                "defects", "good"
            ),
        },
    ),
    "Roboflow, YOLO": (
        f"train/images/{COPY}.jpg",
        "valid/images/b_jpg.rf.77.jpg",
        {
            f"train/labels/{COPY}.txt": YOLO.strip(),
            "valid/labels/b_jpg.rf.77.txt": "",
            "data.yaml": "train: ../train/images\nnc: 1\nnames: ['scratch']\n",
            "README.roboflow.txt": "\nsteel - v1\n",
        },
    ),
    "Roboflow, COCO": (
        f"train/{COPY}.jpg",
        "train/b_jpg.rf.77.jpg",
        {"train/_annotations.coco.json": coco(f"{COPY}.jpg", "b_jpg.rf.77.jpg")},
    ),
    "Roboflow, masks": (
        f"train/{COPY}.jpg",
        "train/b_jpg.rf.77.jpg",
        {
            f"train/{COPY}_mask.png": mask(2),
            "train/b_jpg.rf.77_mask.png": mask(0),
            "train/_classes.csv": "Pixel Value, Class\n0, background\n1, dent\n2, scratch\n",
        },
    ),
    "Label Studio, COCO": (
        "images/0c1d2e3f-a.jpg",
        "images/9a8b7c6d-b.jpg",
        {"result.json": coco("images\\1/0c1d2e3f-a.jpg", "../../upload/1/9a8b7c6d-b.jpg")},
    ),
    "Label Studio, YOLO with the user's own pictures": (
        "images/coil 7.jpg",
        "images/b.jpg",
        {
            "labels/0c1d2e3f__coils%2Fcoil%207.txt": YOLO,
            "labels/9a8b7c6d-b.txt": "",
            "classes.txt": "scratch\n",
            "notes.json": '{"categories": [{"id": 0, "name": "scratch"}]}',
        },
    ),
    "Ultralytics, polygons": (
        "images/train/a.jpg",
        "images/val/a.jpg",
        {
            "labels/train/a.txt": "1 .25 .25 .75 .25 .75 .5 .25 .5\n",
            "labels/val/a.txt": "",
            "labels/train.cache": b"\x93NUMPY",
            "steel.yaml": "path: ../steel\nnames:\n  0: no\n  1: scratch\n",
        },
    ),
    "MVTec": (
        "test/scratch/000.png",
        "train/good/000.png",
        {"ground_truth/scratch/000_mask.png": mask(), "license.txt": "CC BY-NC-SA 4.0"},
    ),
    "run lengths": (
        "train_images/a.jpg",
        "train_images/b.jpg",
        {
            "train.csv": "ImageId,ClassId,EncodedPixels\na.jpg,scratch,"
            + " ".join(f"{column * 40 + 11} 10" for column in range(20, 60))
        },
    ),
}


@pytest.mark.parametrize("tool", EXPORTS)
@pytest.mark.parametrize("on_windows", [False, True])
def test_an_export_gives_its_box_and_its_clean_picture(tmp_path, tool, on_windows):
    defective, clean, files = EXPORTS[tool]
    if on_windows:
        files = {
            name: "\ufeff" + text.replace("\n", "\r\n") if isinstance(text, str) else text
            for name, text in files.items()
        }
    write(tmp_path, defective, clean, files=files)
    assert read(tmp_path) == {defective: SCRATCH, clean: None}


def test_names_match_whatever_their_case_and_accents(tmp_path):
    from_a_mac = unicodedata.normalize("NFD", "Tôle n° 1.JPG")
    write(tmp_path, from_a_mac, files={"tôle n° 1.XML": voc("éraflure\xa0légère ")})
    assert read(tmp_path) == {from_a_mac: [("éraflure légère", *BOX)]}


def test_one_split_finds_the_labels_beside_it(tmp_path):
    files = {"labels/train/a.txt": "", "labels/val/a.txt": YOLO, "data.yaml": "names: [scratch]"}
    write(tmp_path, "images/train/a.jpg", "images/val/a.jpg", files=files)
    assert read(tmp_path / "images/val") == {"a.jpg": SCRATCH}
    assert len(read(tmp_path / "data.yaml")) == 2


def test_pictures_named_one_by_one_keep_their_labels(tmp_path):
    write(tmp_path, "a.jpg", "b.jpg", "c.jpg", files={"a.xml": voc("scratch"), "c.xml": voc("pit")})
    assert list(read(tmp_path / "a.jpg", tmp_path / "b.jpg").values()) == [SCRATCH, None]


def test_a_white_mask_takes_the_class_of_its_pictures_folder(tmp_path):
    masks = {"MT_Crack/Imgs/a.png": mask(), "MT_Free/Imgs/b.png": mask(0)}
    write(tmp_path, "MT_Crack/Imgs/a.jpg", "MT_Free/Imgs/b.jpg", files=masks)
    assert list(read(tmp_path).values()) == [[("MT_Crack", *BOX)], None]


def test_good_pictures_do_not_take_the_masks_of_their_namesakes(tmp_path):
    defective, clean, files = EXPORTS["MVTec"]
    write(tmp_path, defective, clean, "test/good/000.png", files=files)
    assert read(tmp_path / "train") == {"good/000.png": None}
    assert read(tmp_path / "test") == {"good/000.png": None, "scratch/000.png": SCRATCH}


@pytest.mark.parametrize(
    ("picture", "mask_file"),
    [
        ("kos01/Part0.jpg", "kos01/Part0_label.bmp"),
        ("train/1.png", "train/1_GT.png"),
        ("Imgs/a.jpg", "Imgs/a.png"),
        ("images/a.png", "masks/a.png"),
        ("Rail surface images/rail_1.jpg", "GroundTruth/rail_1.jpg"),
    ],
)
def test_masks_are_found_where_public_sets_keep_them(tmp_path, picture, mask_file):
    write(tmp_path, picture, files={mask_file: mask()})
    assert read(tmp_path) == {picture: [("defect", *BOX)]}


@pytest.mark.parametrize(
    "segmentation",
    [
        [[20, 10, 60, 10, 60, 20, 20, 20]],
        {"size": [40, 80], "counts": [810, *[10, 30] * 39, 10, 820]},
        {"size": [40, 80], "counts": "Zi0:n0" + "0" * 77 + "fh0"},
    ],
)
def test_a_coco_outline_gives_the_box_and_a_mask(tmp_path, segmentation):
    write(tmp_path, "a.jpg", files={"a.json": coco("a.jpg", bbox=None, segmentation=segmentation)})
    assert read(tmp_path) == {"a.jpg": SCRATCH}
    assert read_dataset([tmp_path])[0].labels[0].mask.all()


def test_labels_follow_a_picture_that_was_resized(tmp_path):
    doubled = voc("scratch", corners=(41, 21, 120, 40), size=(160, 80))
    assert read(write(tmp_path, "a.jpg", files={"a.xml": doubled})) == {"a.jpg": SCRATCH}


@pytest.mark.parametrize(
    ("folder", "pictures", "clean", "labels"),
    [("gc10", 11, 0, 19), ("rsdds", 144, 0, 336), ("severstal", 916, 731, 489)],
)
def test_a_public_set_is_read_as_it_lies(data, folder, pictures, clean, labels):
    examples = read_dataset([data / folder])
    assert len(examples) == pictures
    assert sum(example.is_clean for example in examples) == clean
    assert sum(len(example.labels) for example in examples) == labels
