"""Runs the pages of the manual that need PyTorch."""

import manual
import pytest

pytest.importorskip("torch")


@pytest.mark.parametrize("page", manual.python_pages(with_torch=True))
def test_python_examples(page, tmp_path):
    manual.check_python_examples(page, tmp_path)
