import torch

from byzlab.core.matrices import empty_matrix, finite_rows, reduce_columns

WIDE = torch.empty(300_000)


def test_memory_is_reused_only_after_the_last_view_has_gone():
    row = empty_matrix(4, WIDE)[0].fill_(1)
    address = row.data_ptr()
    other = empty_matrix(4, WIDE).fill_(2)
    assert row.unique().tolist() == [1]
    del row
    assert empty_matrix(4, WIDE).data_ptr() == address != other.data_ptr()


def test_blocks_cover_every_column_once():
    columns = torch.arange(200_001.0)
    assert torch.equal(reduce_columns(columns.expand(7, -1), lambda block: block[0]), columns)


def test_a_row_whose_sum_overflows_is_still_finite():
    rows = torch.tensor([[3e38, 3e38], [torch.inf, 0], [0, torch.nan], [1, 2]])
    assert finite_rows(rows).tolist() == [True, False, False, True]
