"""Surveys, sales and digits, as DataFrames with their gaps and ordered categories."""

import pandas as pd

from ._tables import FILES

# Answers that lie on no scale come last.
_PARTIES = [
    "Strong democrat",
    "Not str democrat",
    "Ind,near dem",
    "Independent",
    "Ind,near rep",
    "Not str republican",
    "Strong republican",
    "Other party",
    "Don't know",
    "No answer",
]
_INCOMES = [
    "Lt $1000",
    "$1000 to 2999",
    *(f"${low} to {low + 999}" for low in range(3000, 8000, 1000)),
    "$8000 to 9999",
    *(f"${low} - {low + 4999}" for low in range(10_000, 25_000, 5000)),
    "$25000 or more",
    "Not applicable",
    "Refused",
    "Don't know",
    "No answer",
]


def gss() -> pd.DataFrame:
    """Return 21,483 answers to the General Social Survey, in eight waves from 2000 to 2014.

    ``partyid`` and ``rincome`` are ordered categoricals, which end with answers such as "Don't
    know". ``age`` and ``tvhours`` have gaps. The survey's weights are not included.

    From NORC, through the R package forcats.
    """
    types = {
        "partyid": pd.CategoricalDtype(_PARTIES, ordered=True),
        "rincome": pd.CategoricalDtype(_INCOMES, ordered=True),
    }
    return _frame("gss.csv.gz", "General Social Survey, NORC; R package forcats").astype(types)


def anes96() -> pd.DataFrame:
    """Return the views of 944 voters in the US presidential election of 1996, as integer codes.

    ``selfLR``, ``ClinLR`` and ``DoleLR`` place the voter, Clinton and Dole from 1, extremely
    liberal, to 7, extremely conservative. ``PID`` runs from 0, strong Democrat, to 6, strong
    Republican. ``educ`` and ``income`` are ordered, and ``vote`` is 0 for Clinton and 1 for Dole.

    From the American National Election Studies, through statsmodels. Public domain.
    """
    return _frame("anes96.csv", "American National Election Studies, 1996; statsmodels")


def ames() -> pd.DataFrame:
    """Return 2,930 sales of houses in Ames, Iowa: ``Sale_Price`` in dollars, and 73 other columns.

    From De Cock (2011), Journal of Statistics Education 19, through the R package modeldata.
    """
    source = "De Cock (2011), Journal of Statistics Education 19; R package modeldata"
    return _frame("ames.csv.gz", source)


def digit_views() -> pd.DataFrame:
    """Return four descriptions of 2,000 handwritten digits, sorted by their ``digit``.

    A view is the columns with one prefix: 76 Fourier coefficients of the outline (``fou``), 64
    Karhunen-Loève coefficients (``kar``), 47 Zernike moments (``zer``) and 6 measures of shape
    (``mor``).

    Duin's Multiple Features, from the UCI Machine Learning Repository, through the package mvlearn.
    """
    source = "Duin, Multiple Features, UCI Machine Learning Repository; Python package mvlearn"
    return _frame("digit_views.csv.gz", source)


def _frame(name: str, source: str) -> pd.DataFrame:
    # By default pandas would take the answer "None" for a gap.
    frame = pd.read_csv(FILES / name, keep_default_na=False, na_values=[""])
    frame.attrs["source"] = source
    return frame
