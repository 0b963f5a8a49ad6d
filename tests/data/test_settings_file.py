import pytest

from napari_metal_trainer.core.errors import InputError
from napari_metal_trainer.core.settings import N2VSettings, Region, StarDistSettings
from napari_metal_trainer.data.settings_file import read_settings

TEXT = """\
method = "StarDist"
minutes = 2.5  # a first try
start_from = 'runs/été'
[[regions]]
image = "a.tif"
start = [0, 0, 0]
stop = [9, 64, 64]
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_files_load_however_they_were_saved(encoding, newline, tmp_path):
    (tmp_path / "s.toml").write_text(TEXT, encoding, newline=newline)
    region = Region(image="a.tif", start=(0, 0, 0), stop=(9, 64, 64))
    assert read_settings(tmp_path / "s.toml") == StarDistSettings(
        minutes=2.5, start_from=tmp_path / "runs/été", regions=(region,)
    )


def test_the_method_comes_from_the_file_or_the_caller(tmp_path):
    (path := tmp_path / "s.toml").write_text("steps = 5")
    assert read_settings(path, "n2v") == N2VSettings(steps=5)
    with pytest.raises(InputError, match="which method"):
        read_settings(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("minuts = 3", "no setting 'minuts'. Did you mean minutes?"),
        ("Learning-Rate = 0.1", "Did you mean learning_rate?"),
        ("as_planes = true", "a setting of n2v"),
        ('method = "n2v"', "for the method 'n2v'"),
        ("seed = 1\nminutes = 2,5", "line 2"),
        ("minutes = -1", "minutes should be greater than 0; got -1."),
        ("minutes = 1\nsteps = 2", "either minutes or steps"),
        ("batch = true", "batch should be a number"),
        ('patch = "16,64,64"', "patch should be a list"),
        ("grid = [1, 3, 3]", "grid must be 1, 2, 4, 8 or 16; got 3."),
        ('device = "metal"', '"auto", "cpu", "gpu"'),
        ('layout = "flat"', "'auto'"),
        ("[[regions]]\nstart = [0, 0]", "Region 1: stop is missing."),
        ("[[regions]]\nstart = [5, 5]\nstop = [1, 9]", "Region 1: Start must be smaller"),
        ("[[regions]]\nstart = [0, 0]\nstop = [9, 9]\nseed = 1", "above the first [[regions]]"),
    ],
)
def test_faults_are_named(text, message, tmp_path):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError) as caught:
        read_settings(tmp_path / "s.toml", "stardist")
    assert "s.toml" in str(caught.value)
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)


def test_files_that_cannot_be_read(tmp_path):
    with pytest.raises(InputError, match="cannot be opened"):
        read_settings(tmp_path / "s.toml")
    (tmp_path / "s.toml").write_text(TEXT, "utf-16")
    with pytest.raises(InputError, match="as UTF-8"):
        read_settings(tmp_path / "s.toml")
