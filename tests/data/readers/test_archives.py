"""Reading zip and tar archives."""

import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.helpers.image_files import ROOT, load
from tests.helpers.layouts import save_pets
from tests.helpers.samples import save_image, written

TAR_SUFFIXES = ["tar", "tar.gz", "tar.bz2", "tar.xz"]


def save_pets_as_tar(suffix):
    """Return the archive's path, and the offset of its last member's header when it is uncompressed."""
    path = Path(f"pets.{suffix}")
    compression = suffix.partition(".")[2]
    with tarfile.open(path, f"w:{compression}") as archive:
        archive.add(save_pets("train/{}", "test/{}"))
        return path, archive.offset - 1024


@pytest.mark.medium
def test_a_zip_gives_the_same_data_as_its_folder_and_writes_nothing_outside(tmp_path):
    save_pets("train/{}", "test/{}")
    with zipfile.ZipFile(shutil.make_archive("pets", "zip", ".", ROOT), "a") as archive:
        archive.writestr("../../escaped.txt", "")
        archive.writestr(f"__MACOSX/{ROOT}/train/cat/._cat0.png", "")
    assert load("pets.zip").digest == load(ROOT).digest
    assert not list(tmp_path.rglob("escaped.txt"))


@pytest.mark.parametrize("separator", ["/", "\\"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_a_zip_whose_names_do_not_state_their_encoding(separator, encoding):
    # zipfile would flag a name with an accent as UTF-8, so the name is put in afterwards.
    name = "bär".encode(encoding)
    placeholder = "#" * len(name)
    path = Path("a.zip")
    with zipfile.ZipFile(path, "w") as archive:
        for folder in (placeholder, "cat"):
            archive.writestr(f"{folder}{separator}", "")
            for n in range(2):
                archive.writestr(f"{folder}{separator}{n}.png", save_image(Path(f"{folder}/{n}.png")).read_bytes())
    path.write_bytes(path.read_bytes().replace(placeholder.encode(), name))
    assert load(path).classes == ("bär", "cat")


@pytest.mark.medium
@pytest.mark.parametrize("suffix", TAR_SUFFIXES)
def test_a_tar_gives_the_same_data_as_its_folder(suffix):
    path, _ = save_pets_as_tar(suffix)
    data = load(path)
    assert data.name == "pets"
    assert data.digest == load(ROOT).digest


@pytest.mark.medium
@pytest.mark.parametrize("suffix", TAR_SUFFIXES)
def test_a_tar_that_is_cut_off_is_reported(suffix, hpca):
    path, last_header_offset = save_pets_as_tar(suffix)
    content = path.read_bytes()
    nearly_complete = last_header_offset if suffix == "tar" else len(content) - 4
    for size in (0, 700, len(content) // 2, nearly_complete):
        path.write_bytes(content[:size])
        assert f"{path} is cut off" in hpca("data", path).refusal()


def test_a_tar_writes_nothing_outside(hpca, tmp_path):
    with tarfile.open("a.tar", "w") as archive:
        archive.add(written("a.txt", ""), "../../escaped.txt")
    assert "cannot be unpacked" in hpca("data", "a.tar").refusal()
    assert not list(tmp_path.rglob("escaped.txt"))
