"""The chip's config: presets, limits, ``KEY=VALUE`` settings and TOML files."""

import re
from dataclasses import fields

import numpy as np
import pytest

from godsont import ChipConfig, UsageError
from godsont.hdl import address_map
from godsont.sim.energy.table import DEFAULT_TABLE, EnergyTable
from godsont.sim.export.settings import format_settings_table
from tests.support.paths import ROOT


def test_paper_presets_have_the_published_resources():
    cache, sixteen, default = map(ChipConfig.preset, ("paper-cache", "paper-16", "paper-64"))
    assert default == ChipConfig()
    assert (default.cores, default.peak_gflops, default.l2_bytes) == (64, 192, 2 << 20)
    assert (sixteen.spm_bytes, sixteen.dcache_bytes, sixteen.l2_banks) == (24576, 8192, 16)
    assert (cache.spm_bytes, cache.dcache_bytes, cache.l2_banks) == (0, 32768, 16)


def test_sixteen_banks_are_placed_four_per_side():
    positions = set(
        map(address_map.unpack_node, address_map.get_bank_nodes(ChipConfig.preset("paper-16")))
    )
    sides = {(along, edge) for along in (1, 3, 4, 6) for edge in (0, 7)}
    assert positions == sides | {(edge, along) for along, edge in sides}


def test_every_accepted_placement_gives_each_bank_its_own_router():
    rng = np.random.default_rng(1)
    accepted = 0
    for _ in range(300):
        width, height = rng.integers(1, 17, 2)
        values = {"mesh_width": width, "mesh_height": height}
        values |= {"l2_banks": rng.integers(1, width * height + 1)}
        try:
            config = ChipConfig(**values, bank_placement=rng.choice(["rim", "spread"]))
        except UsageError:
            continue
        accepted += 1
        routers = {address_map.get_core_node(config, core) for core in range(config.cores)}
        assert len(set(address_map.get_bank_nodes(config)) & routers) == config.l2_banks
    assert accepted > 200


@pytest.mark.parametrize("banks", [1, 3, 16, 24, 64])
@pytest.mark.parametrize("hashed", [False, True])
def test_block_to_bank_mapping_is_bijective(banks, hashed):
    bank, index = address_map.locate_block(np.arange(banks * 200), banks, hashed)
    assert sorted(index * banks + bank) == list(range(banks * 200))


def test_settings_are_typed():
    config = ChipConfig().with_settings(["buffer_depth=8", " routing = yx", "bank_hash=true"])
    assert (config.buffer_depth, config.routing, config.bank_hash) == (8, "yx", True)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("bufer_depth=2", "nearest is 'buffer_depth'"),
        ("buffer_depth", "KEY=VALUE"),
        ("buffer_depth=0", "from 1 to 32"),
        ("buffer_depth=2.5", "from 1 to 32"),
        ("buffer_depth=true", "from 1 to 32"),
        ("l2_banks=65", "at most 64"),
    ],
)
def test_invalid_setting_error_names_the_fix(setting, message):
    with pytest.raises(UsageError, match=message):
        ChipConfig().with_settings([setting])


def test_toml_with_bom_and_crlf_is_accepted(tmp_path):
    path = tmp_path / "chip.toml"
    path.write_bytes('\ufeffpreset = "tiny"\r\n# deeper\r\nbuffer_depth = 8\r\n'.encode())
    assert ChipConfig.from_toml(path) == ChipConfig.preset("tiny").changed({"buffer_depth": 8})


@pytest.mark.parametrize("text", ["", "buffer_depth = ", "cores = 4", 'preset = "huge"', "[chip]"])
def test_invalid_toml_error_names_the_file(tmp_path, text):
    path = tmp_path / "chip.toml"
    path.write_text(text)
    with pytest.raises(UsageError, match=r"chip\.toml"):
        ChipConfig.from_toml(path)


OVERSIZED_VALUES = {
    "nested arrays": "[" * 5000,
    "nested tables": "{a=" * 600 + "1" + "}" * 600,
    "nested within the recursion limit": "[" * 200 + "]" * 200,
    "long dotted key": "{" + "a." * 900 + "a=1}",
    "decimal": "9" * 5000,
    "short decimal": "9" * 400,
    "negative": "-" + "9" * 5000,
    "hexadecimal": "0x" + "f" * 5000,
    "octal": "0o" + "7" * 6000,
    "binary": "0b" + "1" * 20_000,
    "integer in an array": "[0x" + "f" * 5000 + "]",
    "long string": '"' + "x" * 20_000 + '"',
    "long array": "[" + "1," * 10_000 + "]",
    "over the size limit": '"' + "x" * 100_000 + '"',
    "float": "1e999",
    "date": "2020-01-01",
}


@pytest.mark.parametrize("value", OVERSIZED_VALUES.values(), ids=OVERSIZED_VALUES)
def test_oversized_value_gives_a_short_usage_error(tmp_path, value):
    path = tmp_path / "bad.toml"
    energy_text = re.sub(r"(?m)^fp_adds = .*", f"fp_adds = {value}", DEFAULT_TABLE.read_text())
    for load, text in (
        (ChipConfig.from_toml, f"buffer_depth = {value}"),
        (ChipConfig.from_toml, f"preset = {value}"),
        (EnergyTable.from_toml, energy_text),
    ):
        path.write_text(text)
        with pytest.raises(UsageError, match=r"bad\.toml") as error:
            load(path)
        assert len(str(error.value)) < 800
    for setting in (f"buffer_depth={value}", f"topology={value}", f"{value}=1", value):
        with pytest.raises(UsageError) as error:
            ChipConfig().with_settings([setting])
        assert len(str(error.value)) < 300


def test_endless_toml_file_is_rejected():
    with pytest.raises(UsageError, match="longer than 65,536 characters"):
        ChipConfig.from_toml("/dev/zero")


@pytest.mark.parametrize("value", [1 << 20_000, [1 << 20_000], np.arange(3), None], ids=type)
def test_invalid_python_value_is_a_usage_error(value):
    with pytest.raises(UsageError, match="it must be from 1 to 32"):
        ChipConfig(buffer_depth=value)


def test_setting_with_a_second_line_is_rejected():
    with pytest.raises(UsageError, match="from 1 to 32"):
        ChipConfig().with_settings(["buffer_depth=2\nl2_ways=8"])


def test_every_field_is_described():
    assert all(entry.metadata["doc"] for entry in fields(ChipConfig))


def test_default_bank_count_tracks_the_mesh_size():
    assert ChipConfig(mesh_width=2, mesh_height=3).l2_banks == 6
    assert ChipConfig().with_settings(["bank_placement=rim"]).l2_banks == 28
    assert ChipConfig().with_settings(["mesh_width=5", "mesh_height=3"]).l2_banks == 15
    assert ChipConfig().with_settings(["mesh_width=5", "l2_banks=7"]).l2_banks == 7
    assert ChipConfig.preset("paper-16").with_settings(["mesh_width=16"]).l2_banks == 16


@pytest.mark.parametrize("published", [True, False])
def test_the_manual_lists_every_field(published):
    page = ROOT / "docs/configuration.md"
    assert format_settings_table(published=published) in page.read_text()
