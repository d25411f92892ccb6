"""The records that every subject is fitted to, and how they reach its arguments."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

import modalprob as mp

LABELS = {
    "style": "House_Style",
    "foundation": "Foundation",
    "garage": "Garage_Finish",
    "lot": "Lot_Shape",
    "district": "Neighborhood",
}
CODES = {
    "bedrooms": "Bedroom_AbvGr",
    "cars": "Garage_Cars",
    "baths": "Full_Bath",
    "fireplaces": "Fireplaces",
    "year": "Year_Sold",
}
QUANTITIES = {
    "area": "Gr_Liv_Area",
    "price": "Sale_Price",
    "built": "Year_Built",
    "porch": "Open_Porch_SF",
    "frontage": "Lot_Frontage",
    "basement": "Total_Bsmt_SF",
}


def _houses():
    """Every seventh sale in Ames: 419. Some labels have one record, and 179 porches are 0."""
    columns = LABELS | CODES | QUANTITIES
    sales = mp.datasets.ames().iloc[::7].reset_index(drop=True)
    houses = sales[list(columns.values())].set_axis(list(columns), axis=1)
    rng = np.random.default_rng(0)
    return houses.astype(dict.fromkeys(QUANTITIES, float)).assign(
        year=houses["year"].clip(2007, 2008),
        weight=rng.lognormal(0, 0.7, len(houses)),
        cluster=houses.index // 10,
        stratum=houses.index // 140,
        third=rng.integers(3, size=len(houses)),
        fifth=rng.integers(5, size=len(houses)),
    )


HOUSES = _houses()


@dataclass(frozen=True, eq=False)
class Records:
    """A frame, and its `roles`: the column, or list of columns, that each argument takes.

    `lazy` has the arguments that come from Dask instead, and `names` any columns' new names.
    """

    frame: pd.DataFrame
    roles: dict
    lazy: dict = field(default_factory=dict)
    names: dict = field(default_factory=dict)

    def __getitem__(self, role):
        if role in self.lazy:
            return self.lazy[role]
        values = self.frame[self.roles[role]]
        if isinstance(values, pd.Series):
            return values.rename(self.name(values.name))
        return values.rename(columns=self.name)

    def name(self, column):
        return self.names.get(column, column)

    def arguments(self, *roles):
        return {role: self[role] for role in roles if role in self.roles}

    def columns(self, *roles):
        """List the columns of some arguments, or of all."""
        chosen = [self.roles[role] for role in roles or self.roles if role in self.roles]
        return [column for columns in chosen for column in np.ravel(columns).tolist()]

    def assign(self, **columns):
        return replace(self, frame=self.frame.assign(**columns))

    def cast(self, **roles):
        return replace(self, roles=self.roles | roles)

    def rows(self, index):
        return replace(self, frame=self.frame.loc[index])

    def counted(self):
        """Keep the records that are complete and have weight, in their first order."""
        counts = self.frame[self.columns()].notna().all(axis=1) & (self.frame["weight"] > 0)
        return self.rows(self.frame.index[counts].sort_values())
