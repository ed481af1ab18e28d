import json
import sys
from pathlib import Path

import pandas as pd
import pytest

from ducknorm import InputError, TableNormalizer
from ducknorm.transforms.maps import KINDS
from ducknorm.transforms.serialize import FORMAT_VERSION

FIXTURES = Path(__file__).parents[1] / "fixtures"
FIT = FIXTURES / f"fit-v{FORMAT_VERSION}.json"


@pytest.mark.filterwarnings("ignore::ducknorm.DucknormWarning")
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_fit_of_every_released_format_gives_the_values_that_it_gave(version):
    normalizer = TableNormalizer.load(FIXTURES / f"fit-v{version}.json")
    rows = json.loads((FIXTURES / f"fit-v{version}-rows.json").read_text())
    pd.testing.assert_frame_equal(
        normalizer.transform(pd.DataFrame(rows["input"])), pd.DataFrame(rows["output"]), rtol=1e-12
    )


def test_the_newest_fixture_has_every_kind_of_map():
    blocks = json.loads(FIT.read_text())["blocks"]
    assert {step["kind"] for block in blocks for step in block["overall"]["maps"]} == set(KINDS)


def edited(tmp_path, change):
    document = json.loads(FIT.read_text())
    change(document)
    (tmp_path / "fit.json").write_text(json.dumps(document))
    return tmp_path / "fit.json"


def knots(document):
    return next(
        m for block in document["blocks"] for m in block["overall"]["maps"] if "starts" in m
    )


@pytest.mark.parametrize(
    "damage",
    [
        lambda d: d.pop("blocks"),
        lambda d: d.update(format="other"),
        lambda d: d["blocks"][0]["columns"].append("more"),
        lambda d: d["blocks"][0]["overall"]["maps"][0].update(kind="os.system"),
        lambda d: d["blocks"][0]["overall"]["maps"][0].update(scale=[None]),
        lambda d: d["grouping"]["keys"].pop(),
        lambda d: d["fills"]["z"].pop(),
        lambda d: d["fills"].update(z=[0, None, 0]),
        lambda d: d["fills"].update(other=[0, 0, 0]),
        lambda d: knots(d)["x"].reverse(),
        lambda d: knots(d)["y"].pop(),
        lambda d: knots(d).update(starts=[0, 10**6]),
    ],
)
def test_a_damaged_fit_gets_a_clear_error(tmp_path, damage):
    with pytest.raises(InputError, match=r"fit\.json is damaged: .*Restore it, or fit again"):
        TableNormalizer.load(edited(tmp_path, damage))


def test_a_truncated_or_newer_fit_gets_a_clear_error(tmp_path):
    with pytest.raises(InputError, match=r"newer than this ducknorm.*Upgrade"):
        TableNormalizer.load(
            edited(tmp_path, lambda d: d.update(format_version=FORMAT_VERSION + 1))
        )
    (tmp_path / "cut.json").write_text(FIT.read_text()[:500])
    with pytest.raises(InputError, match="damaged"):
        TableNormalizer.load(tmp_path / "cut.json")


def test_loading_never_imports_what_the_file_names(tmp_path, monkeypatch):
    (tmp_path / "named_by_the_file.py").write_text("def method(summary): ...")
    monkeypatch.syspath_prepend(tmp_path)
    normalizer = TableNormalizer.load(
        edited(tmp_path, lambda d: d["blocks"][0].update(steps=[["named_by_the_file:method", {}]]))
    )
    assert "named_by_the_file:method" in repr(normalizer)
    assert normalizer.to_sql("t") and len(normalizer.summary())
    assert normalizer.fit_.blocks[0].spec.promise.bounds is None
    assert "named_by_the_file" not in sys.modules
