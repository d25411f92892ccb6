"""Names for the kinds of input that the closed forms take."""

from ..core.types import ColumnLike, TableLike
from ..methods.pair.joint import Joint
from ..methods.pair.result import Modes

# A table, or a result that holds one.
JointLike = Modes | Joint | TableLike
# Labels of records in groups, or their counts in each group.
GroupedLabels = ColumnLike | Joint | None
Numbers = float | ColumnLike | None
