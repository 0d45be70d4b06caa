"""OSEM leaves tiny values in air, where Logan's line can be anything."""

import numpy as np
import pytest

import lowcount


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["none", "gaussian", "hypr"])
def test_air_neither_overflows_nor_reaches_the_bodys_sd(method):
    study = lowcount.simulate_pet("full", shape=(112, 96, 4), voxel_size_mm=4.0, seed=3)
    body = study.phantom.body
    noisy = np.where(body[..., None], study.scan.data, 10.0 ** -np.arange(25).clip(max=15))
    scan = study.scan.with_data(noisy.astype(np.float32))
    maps = lowcount.logan(scan, study.blood, t_star_min=20, method=method).maps
    assert all(np.isfinite(values).all() for values in maps.values())
    assert maps["intercept_sd"][body].max() < 1000
