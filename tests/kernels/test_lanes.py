"""Every kernel has a plain reference, and agrees with it at both widths of lanes."""

import re
from pathlib import Path

import pytest
from llvmlite import binding

from posteriori.kernels.lanes import WIDE
from posteriori.kernels.warming import all_kernels
from tests.kernels.support import python

HERE = Path(__file__).parent
# Each kernel's name, and the file that must test it.
KERNELS = {
    kernel.__name__: HERE / f"test_{kernel.__module__.rpartition('.')[2]}.py"
    for kernel in all_kernels()
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_is_compared_with_a_plain_reference(name):
    source = KERNELS[name].read_text()
    assert f"def plain_{name}(" in source
    for used in (name, f"plain_{name}"):  # Beyond the import, and the definition.
        assert len(re.findall(rf"\b{used}\b", source)) > 1


@pytest.mark.skipif(WIDE == 8, reason="the other tests already run without AVX-512")
def test_the_references_hold_without_avx512():
    files = sorted({str(path) for path in KERNELS.values()})
    code = (
        "import pytest; from posteriori.kernels.lanes import WIDE; assert WIDE == 8;"
        f"raise SystemExit(pytest.main(['-q', '-p', 'no:cacheprovider', *{files}]))"
    )
    # Numba caches each processor's code apart, so only the first run compiles.
    features = re.sub(r"\+(avx512|avx10|evex)", r"-\1", binding.get_host_cpu_features().flatten())
    assert " passed" in python(code, NUMBA_CPU_NAME="x86-64-v3", NUMBA_CPU_FEATURES=features)
