"""Files of readings and results, of any size, and the small files that go with them: all that the command uses."""

from tensorsdp.files.batches import Batch, read_batches, read_whole
from tensorsdp.files.bins import read_bins
from tensorsdp.files.costs import read_costs
from tensorsdp.files.output import as_texts, first_rows, format_of, results_table, write_results
from tensorsdp.files.points import read_points
from tensorsdp.files.question import Question
from tensorsdp.files.summary import RowCounts, Summary
from tensorsdp.files.utilities import read_utilities
from tensorsdp.io.files import Replacement
from tensorsdp.model.notation import Notation
from tensorsdp.model.notation import check_notation as notation

__all__ = [
    "Batch",
    "Notation",
    "Question",
    "Replacement",
    "RowCounts",
    "Summary",
    "as_texts",
    "first_rows",
    "format_of",
    "notation",
    "read_batches",
    "read_bins",
    "read_costs",
    "read_points",
    "read_utilities",
    "read_whole",
    "results_table",
    "write_results",
]
