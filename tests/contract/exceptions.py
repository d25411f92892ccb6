"""The pairs of a subject and a change in which the answer may differ without a message."""

from typing import NamedTuple


class Limit(NamedTuple):
    """An expected failure of exactly these tools, and the manual's reason for it.

    No number may move by more than `size` times the largest of its kind.
    """

    tools: set
    size: float
    page: str
    sentence: str


# These changes ask another question, so they should get another answer. A * stands for any text.
NOT_APPLICABLE = {
    ("cca ridge *", "in_other_units"): "A ridge is in the data's own units.",
    ("cca ridge *", "column_repeated"): "Two copies of a column share its ridge.",
    ("cca ridge by runs", "shuffled"): "The runs are those of a series.",
    ("cca ridge by runs", "sorted_by_value"): "The runs are those of a series.",
    ("map with lags", "shuffled"): "Lags are steps of a series.",
    ("map with lags", "sorted_by_value"): "Lags are steps of a series.",
    ("map with lags", "weightless_added"): "Lags are steps of a series.",
    ("rows *", "codes_respaced"): "The codes are counts here.",
    ("rows *", "gaps_for_weightless"): "A gap in a table is an error.",
    ("rows in batches", "controls_add_up_to_x"): "Its x is the table's rows.",
    (
        "*vector*",
        "column_repeated",
    ): "A column counts twice in distances, and splits its relevance.",
    ("views", "column_repeated"): "A column counts twice in distances.",
    ("vectors", "gaps_for_weightless"): "A gap in a vector drops no record.",
    ("*network", "mirrored"): "A network's random start is like another seed to a changed input.",
    ("*network", "labels_renamed"): "The same holds for indicators in another order.",
    ("ModalEncoder", "column_repeated"): "Each column gets features of its own.",
}

# The records are odd in number, so this happens only to the median of a fold.
BETWEEN_RECORDS = (
    "continuous.md",
    "A knot or an edge that falls exactly between two records is put at the lower one",
)
BETWEEN_LEVELS = "additive.md", "A value half-way between two levels goes down"
SIGN_OF_CLASSES = "additive.md", "The sign of a mode follows the order of the classes"
FROM_BELOW = "additive.md", "reversing the target's sign can change that correction"

LIMITS = {
    ("splines", "mirrored"): Limit({"cross_validate"}, 0.02, *BETWEEN_RECORDS),
    ("controls", "mirrored"): Limit({"cross_validate"}, 0.02, *BETWEEN_RECORDS),
    ("ace", "mirrored"): Limit(
        {"modes", "transform", "predict", "rank_test", "cross_validate"}, 0.01, *BETWEEN_LEVELS
    ),
    ("ace of classes", "mirrored"): Limit(
        {"modes", "transform", "predict_proba", "rank_test", "cross_validate"},
        0.01,
        *BETWEEN_LEVELS,
    ),
    ("ace with pairs", "mirrored"): Limit(
        {"modes", "predict", "cross_validate"}, 0.01, *BETWEEN_LEVELS
    ),
    ("ACEClassifier", "mirrored"): Limit({"predict_proba"}, 0.01, *BETWEEN_LEVELS),
    ("ace of classes", "labels_renamed"): Limit({"transform"}, 2.001, *SIGN_OF_CLASSES),
    ("ACERegressor", "mirrored"): Limit({"predict"}, 0.01, *BETWEEN_LEVELS),
    ("ace", "target_mirrored"): Limit({"predict"}, 0.15, *FROM_BELOW),
    ("ACERegressor", "target_mirrored"): Limit({"predict"}, 0.15, *FROM_BELOW),
}
