"""The ablation's variants are the model with other constants, and nothing else."""

import numpy as np
import pytest

from benchmarks import ablation, variants


def test_every_part_of_the_ablation_names_constants_that_the_model_has():
    assert {name for changes in ablation.PARTS.values() for name in changes} <= variants.constants().keys()


def test_a_nudged_copy_has_the_new_constants_and_none_has_moved_far(tmp_path):
    before, changes = variants.constants(), variants.nudged(0.1, np.random.default_rng(0))
    variants.write(tmp_path, changes)
    assert variants.constants(tmp_path / "detector") == before | changes
    assert len(changes) > len(before) / 2
    for name, value in changes.items():
        assert value == pytest.approx(before[name], rel=0.15), name  # a count is rounded


def test_an_unknown_constant_is_refused(tmp_path):
    with pytest.raises(LookupError, match="NOSUCH"):
        variants.write(tmp_path, {"paging.NOSUCH": 1})
