"""The pairs of a subject and a change that the contract lets off. Names may hold a ``*``."""

from typing import NamedTuple


class Limit(NamedTuple):
    """An expected failure of exactly these tools, its greatest size, and the manual's reason."""

    tools: set
    size: float
    page: str
    sentence: str


# These changes ask another question, so they should get another answer.
NOT_APPLICABLE = {
    ("cca ridge *", "in_other_units"): "A ridge is in the data's own units.",
    ("cca ridge *", "column_repeated"): "Two copies of a column share its ridge.",
    ("cca ridge by runs", "shuffled"): "The runs are those of a series.",
    ("cca ridge by runs", "sorted_by_value"): "The runs are those of a series.",
    ("map with lags", "shuffled"): "Lags are steps of a series.",
    ("map with lags", "sorted_by_value"): "Lags are steps of a series.",
    ("map with lags", "weightless_added"): "Lags are steps of a series.",
    ("ModalEncoder", "column_repeated"): "Each column gets features of its own.",
}

# The records are odd in number, so this happens only to the median of a fold.
BETWEEN_RECORDS = Limit(
    {"cross_validate"},
    0.02,
    "continuous.md",
    "A knot or an edge that falls exactly between two records is put at the lower one",
)

LIMITS = {
    ("splines", "mirrored"): BETWEEN_RECORDS,
    ("controls", "mirrored"): BETWEEN_RECORDS,
}

NOT_YET = {
    ("labels", "labels_renamed"),
    ("labels", "weightless_added"),
    ("labels", "gaps_for_weightless"),
    ("bins", "stray_text_in_new_data"),
    ("layers", "labels_renamed"),
    ("layers", "weightless_added"),
    ("layers", "gaps_for_weightless"),
    ("cca with controls", "controls_add_up_to_x"),
    ("cca with controls", "controls_add_up_to_a_column"),
    ("many labels", "column_repeated"),
    ("many curves", "column_repeated"),
    ("many pairs", "column_repeated"),
    ("many orders", "stray_text_elsewhere"),
    ("ace", "mirrored"),
    ("ranking with controls", "controls_add_up_to_x"),
    ("test with controls", "column_repeated"),
    ("ManyModesEncoder", "column_repeated"),
    ("ACERegressor", "mirrored"),
    ("cca", "size"),
    ("cca ridge fixed", "size"),
    ("cca ridge by groups", "size"),
}
