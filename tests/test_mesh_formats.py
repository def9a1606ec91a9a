"""Rare forms of mesh files, and of the call that reads them."""

import pytest
import torch

import blueprint

SQUARE = [[1, 0, 0], [2, 0, 0], [2, 1, 0], [1, 1, 0]]


@pytest.fixture
def square(tmp_path):
    def written(*faces):
        rows = [[4, len(faces)], *SQUARE, *([len(face), *face] for face in faces)]
        path = tmp_path / "square.off"
        path.write_text("OFF\n" + "\n".join(" ".join(map(str, row)) for row in rows))
        return path

    return written


@pytest.mark.parametrize("faces", [[(3, 0, 1, 2)], [(2, 0, 1), (0, 2, 3)]])
def test_an_off_file_without_a_number_of_edges(square, faces):
    """Read from one word later, these still have exactly enough words."""
    pos, face = blueprint.read_mesh(square(*faces))
    assert pos.tolist() == SQUARE and face.shape == (3, 2)


@pytest.mark.parametrize("dtype", [torch.long, True])
def test_a_wrong_dtype_is_named(square, dtype):
    with pytest.raises(ValueError, match="dtype must be a floating-point"):
        blueprint.read_mesh(square((0, 1, 2, 3)), dtype)
