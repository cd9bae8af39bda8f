"""What the evaluation comes to, in sentences."""

from collections.abc import Iterable

import numpy as np

from posteriori.analysis.evaluation import Evaluation
from posteriori.analysis.wording import percent, plain
from posteriori.model.blocks.base import counted
from posteriori.report.study import Study
from posteriori.tables.batch import Array

_OPTIONS = {"full": "qda", "shared": "lda", "naive": "naive", "tuned": "auto"}
# Smaller gaps in log loss, and between confidence and accuracy, do not matter even when real.
_NEGLIGIBLE_LOSS, _NEGLIGIBLE_GAP = 0.002, 0.03


def quoted(text: object) -> str:
    return f"\u201c{plain(text)}\u201d"


def named(texts: Iterable[object], most: int = 4) -> str:
    """Quoted, as a list in a sentence."""
    items = list(texts)
    parts = [*map(quoted, items[:most]), *[f"{len(items) - most:,} more"] * (len(items) > most)]
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def guessing(study: Study) -> float:
    """The accuracy of always naming the largest class."""
    return float(study.totals.max() / study.totals.sum())


def headline(study: Study) -> str:
    found, target = study.evaluation, quoted(study.task.schema.target)
    if found.accuracy_interval[0] > guessing(study) and _is_informed(study):
        return f"The model gets {target} right for {percent(found.accuracy)} of unseen rows."
    if _is_informed(study):
        return f"These columns shift the odds of {target}, but do not clearly beat guessing."
    return f"There is no clear sign that these columns predict {target}."


def findings(study: Study) -> list[tuple[str, str]]:
    """(topic, sentences)."""
    found = [("Probabilities", _probabilities(study.evaluation)), ("Classes", _classes(study))]
    return [*found, ("Columns", _columns(study)), ("Model", _choice(study.evaluation))]


def best_of(evaluation: Evaluation) -> tuple[str, str]:
    """The family with the least log loss, and the smallest that is not clearly worse."""
    rivals = evaluation.comparison
    # Without numeric columns three families coincide, and "naive" is their truest name.
    best = min(rivals, key=lambda family: (rivals[family].log_loss, family != "naive"))
    level = [
        family
        for family, each in rivals.items()
        if each.log_loss - rivals[best].log_loss
        <= max(_standard_error(each.losses - rivals[best].losses, each.weights), _NEGLIGIBLE_LOSS)
    ]
    return best, min(level, key=lambda family: (rivals[family].n_parameters, family != "naive"))


def _standard_error(values: Array, weights: Array) -> float:
    shares = weights / weights.sum()
    return float(np.linalg.norm(shares * (values - shares @ values)))


def _is_informed(study: Study) -> bool:
    """Whether the log loss is clearly below that of the class shares, or the accuracy far above.

    Folds share their training rows, so noise passes accuracy's own interval too often.
    """
    found = study.evaluation
    if found.accuracy - guessing(study) > 2 * (found.accuracy - found.accuracy_interval[0]):
        return True
    gains = -np.log(study.totals / study.totals.sum())[found.truth] - found.losses
    gain = np.average(gains, weights=found.weights)
    return bool(gain > max(2 * _standard_error(gains, found.weights), _NEGLIGIBLE_LOSS))


def _probabilities(found: Evaluation) -> str:
    right, weights = found.favourite == found.truth, found.weights
    sure, hits = (float(np.average(each, weights=weights)) for each in (found.confidence, right))
    noise = 2 * _standard_error(found.confidence - right, weights)
    if abs(sure - hits) <= _NEGLIGIBLE_GAP:
        judged = "They are honest on average."
    elif abs(sure - hits) <= noise:
        judged = "There are too few rows to judge them closely."
    else:
        judged = "They are too sure." if sure > hits else "They are too cautious."
    given = f"The first choice is given {percent(sure)}, and is right {percent(hits)} of the time."
    return f"{judged} {given}"


def _classes(study: Study) -> str:
    found = study.evaluation
    if not (mistakes := found.mistakes(1)):
        return "No held-out row was misclassified."
    (true, predicted, count), hardest = mistakes[0], found.recall.argmin()
    return (
        f"The hardest is {quoted(found.classes[hardest])}, with {percent(found.recall[hardest])} "
        f"found. The commonest mistake is to take {quoted(true)} for {quoted(predicted)} "
        f"({counted(count, 'row')})."
    )


def _columns(study: Study) -> str:
    values = study.importance.values[study.ranking].clip(0)
    if not values.any() or not _is_informed(study):
        return "None gives clear evidence."
    count = min(int(np.searchsorted(values.cumsum(), 0.8 * values.sum())) + 1, 3)
    names = named(study.task.schema.names[j] for j in study.ranking[:count])
    share = values[:count].sum() / values.sum()
    return f"{names} {'give' if count > 1 else 'gives'} {share:.0%} of the evidence."


def _choice(evaluation: Evaluation) -> str:
    (best, smallest), rivals = best_of(evaluation), evaluation.comparison
    own = next(family for family, each in rivals.items() if each is evaluation)
    text = f"This page uses the {own} model"
    if rivals[best].log_loss == evaluation.log_loss:
        text += ", which has the lowest log loss."
    else:
        text += f". The {best} one (--model {_OPTIONS[best]}) has the lowest log loss."
    if rivals[smallest].n_parameters < rivals[best].n_parameters:
        text += (
            f" The {smallest} one (--model {_OPTIONS[smallest]}) is about as good, with "
            f"{rivals[smallest].n_parameters:,} parameters against {rivals[best].n_parameters:,}."
        )
    return text
