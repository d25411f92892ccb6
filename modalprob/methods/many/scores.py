"""Find the records of a fit again, and place them on its modes."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...core.options import check_dense
from ...inference.design import Design, Sampling
from ...inputs.records import Records
from ...inputs.variables import Variable
from .fit import ManyFit
from .inference import ManyReader


class ScoredRecords(NamedTuple):
    """A fit's records, their design, and their standard `scores` over (record, mode)."""

    records: Records[Variable]
    design: Design
    scores: np.ndarray


def score_records(
    fit: ManyFit, what: str, n_modes: int, sampling: Sampling, data: Any
) -> ScoredRecords:
    """Score the records that the fit has kept, or those in `data`. `what` names the caller."""
    if fit.is_weighted and fit.kept_records is None and sampling.weights is None:
        raise ValueError(
            f"{what} needs the weights of this fit, which has not kept them. Pass the records as "
            "data=, and their weights as weights=."
        )
    study = ManyReader(fit, what).study(sampling, data)
    study.require_in_memory(what)
    records, variables = study.records, list(study.records.variables)
    for i, (variable, side) in enumerate(zip(variables, fit.sides, strict=True)):
        if not (side.is_smooth or variable.alphabet.labels.equals(side.alphabet.labels)):
            labels = variable.alphabet.labels
            side.alphabet.require(
                labels[records.summary(i).mass > 0], "Pass the fit's own records."
            )
            codes = np.append(side.alphabet.find(labels), -1)[variable.values]
            variables[i] = Variable(codes, side.alphabet)
    check_dense("The records' scores", (3, len(records), n_modes), "Lower n_modes")
    scores = np.zeros((len(records), n_modes))
    for name in fit.ranks:
        side = fit.shaping_side(name).rearranged(np.arange(n_modes), 1)
        scores += side.at(variables[fit.names.index(name)].values, gap=0)
        if fit.is_passive(name).any():  # without those labels, the feature is not centred
            scores -= side.marginal @ side.features
    scores /= len(fit.ranks) * np.sqrt(fit.sigma[:n_modes])
    return ScoredRecords(replace(records, variables=variables), study.design, scores)
