"""What the evaluation comes to, in sentences."""

import shlex
from collections.abc import Iterable

import numpy as np

from posteriori.analysis.evaluation import Evaluation
from posteriori.analysis.measures import ATYPICAL
from posteriori.analysis.wording import amount, count, percent, plain
from posteriori.model.wording import counted
from posteriori.report.study import NEGLIGIBLE_LOSS, Study
from posteriori.tables.batch import Array
from posteriori.tables.kinds import SUBJECT
from posteriori.tables.schema import Kind

# The value of --model for each family.
_OPTIONS = {"full": "qda", "shared": "lda", "naive": "naive", "tuned": "auto"}
_NEGLIGIBLE_GAP = 0.03  # Between confidence and accuracy.
_NOTABLE_EVIDENCE = 0.25  # As a share of the strongest column's, so that noise is not named.


def quoted(text: object) -> str:
    return f"\u201c{plain(text)}\u201d"


def named(texts: Iterable[object], most: int = 4) -> str:
    """Return the texts quoted, as a list in a sentence."""
    items = list(texts)
    parts = [quoted(item) for item in items[:most]]
    if len(items) > most:
        parts.append(f"{len(items) - most:,} more")
    if len(parts) == 1:
        return parts[0]
    return f"{', '.join(parts[:-1])} and {parts[-1]}"


def headline(study: Study) -> str:
    """Return the one sentence at the top of the page."""
    found = study.evaluation
    target = quoted(study.task.schema.target)
    unseen = "unseen rows" if found.design.groups is None else "rows in unseen groups"
    if found.costs is not None:
        savings = found.row_costs(found.guess) - found.row_costs()
        saved = found.design.mean(savings)
        if saved > found.design.margin(savings):
            # Where some costs are gains, a share of their total means nothing.
            less = f"{saved / found.guessing_cost:.0%}" if found.costs.min() >= 0 else amount(saved)
            return f"On {unseen}, deciding {target} by the model costs {less} less than guessing."
    elif found.accuracy_interval[0] > study.guessing and study.is_informed:
        return f"The model gets {target} right for {percent(found.accuracy)} of {unseen}."
    if study.is_informed:
        aim = "beat guessing" if found.costs is None else "cost less than guessing"
        return f"These columns shift the odds of {target}, but do not clearly {aim}."
    return f"There is no clear sign that these columns predict {target}."


def cautions(study: Study) -> list[str]:
    """Return what a reader must know before trusting any figure."""
    found = []
    reasons = study.whole.schema.reasons
    subjects = [name for name, reason in reasons.items() if reason == SUBJECT.reason]
    if subjects and study.whole.batch.groups is None:
        found.append(
            f"{quoted(subjects[0])} looks like a subject's identifier, so it is not used as a "
            "measurement. If rows share a subject, these figures are too good for a new one: run "
            f"again with --group {shlex.quote(plain(subjects[0]))}."
        )
    if study.is_sampled:
        found.append(
            f"This page rests on a random sample of {len(study.task.batch):,} of the "
            f"{study.n_rows:,} rows, weighted to keep each class's share. A model fitted on all of "
            "them may do better."
        )
    return found


def findings(study: Study) -> list[tuple[str, str]]:
    """Return each topic of the verdict, with its sentences."""
    return [
        ("Probabilities", _probabilities(study.evaluation)),
        ("Classes", _classes(study)),
        ("Columns", _columns(study)),
        ("Model", _choice(study.evaluation)),
    ]


def typicality(found: Evaluation) -> str:
    """Return how many held-out rows are unlike every class, and whether that is too many."""
    if found.typicality is None:
        return "Typicality was not worked out, as it would take too long."
    share = found.design.share(found.typicality < ATYPICAL)
    if share.value:
        text = f"{percent(share.value)} of held-out rows are unlike every class"
    else:
        text = "No held-out row is unlike every class"
    text += f", with a typicality under {ATYPICAL}."
    if share.low <= ATYPICAL:
        return f"{text} Chance alone gives up to {ATYPICAL:.0%}."
    return (
        f"{text} Chance alone gives at most {ATYPICAL:.0%}, so this model calls too many ordinary "
        "rows novel, or the table holds rows of no class."
    )


def _losses(found: Evaluation) -> Array:
    """Return each prediction's cost if costs were given, and otherwise its log loss."""
    return found.losses if found.costs is None else found.row_costs()


def best_of(evaluation: Evaluation) -> tuple[str, str]:
    """Return the family with the least loss, and the smallest that is not clearly worse."""
    rivals = evaluation.comparison
    design = evaluation.design
    losses = {family: _losses(rival) for family, rival in rivals.items()}
    # Without numeric columns three families coincide, and "naive" is their truest name.
    best = min(losses, key=lambda family: (design.mean(losses[family]), family != "naive"))
    negligible = NEGLIGIBLE_LOSS if evaluation.costs is None else 0

    def is_as_good(family: str) -> bool:
        """Return whether it is within one standard error of the best, which is half a margin."""
        gaps = losses[family] - losses[best]
        return design.mean(gaps) <= max(negligible, design.margin(gaps) / 2)

    as_good = filter(is_as_good, rivals)
    return best, min(as_good, key=lambda family: (rivals[family].n_parameters, family != "naive"))


def _probabilities(found: Evaluation) -> str:
    """Return whether the first choice is right as often as its probability says."""
    is_right = found.favourite == found.truth
    stated = float(np.average(found.confidence, weights=found.weights))
    observed = float(np.average(is_right, weights=found.weights))
    if abs(stated - observed) <= _NEGLIGIBLE_GAP:
        judged = "They are honest on average."
    elif abs(stated - observed) <= found.design.margin(found.confidence - is_right):
        judged = "There are too few rows to judge them closely."
    else:
        judged = "They are too sure." if stated > observed else "They are too cautious."
    return (
        f"{judged} The first choice is given {percent(stated)}, and is right {percent(observed)} "
        "of the time."
    )


def _classes(study: Study) -> str:
    """Return how well the classes are found, and the commonest mistake."""
    found = study.evaluation
    mistakes = found.mistakes(1)
    if not mistakes:
        return "No held-out row was misclassified."
    if len(found.classes) == 2:
        case = quoted(found.classes[found.case])
        control = quoted(found.classes[1 - found.case])
        return (
            f"It finds {percent(found.sensitivity)} of {case} (sensitivity), and "
            f"{percent(found.specificity)} of {control} (specificity)."
        )
    true, predicted, rows = mistakes[0]
    hardest = found.recall.argmin()
    noun = "row" if rows == 1 else "rows"
    return (
        f"The hardest is {quoted(found.classes[hardest])}, with {percent(found.recall[hardest])} "
        f"found. The commonest mistake is to take {quoted(true)} for {quoted(predicted)} "
        f"({count(rows)} {noun})."
    )


def _columns(study: Study) -> str:
    """Return which columns give the most evidence, and which the others make up for least.

    Importance alone would pass over the strongest columns whenever they repeat each other.
    """
    names = study.task.schema.names
    text = ""
    if study.selection:
        width = len(study.whole.schema.positions(Kind.NUMERIC))
        kept = f"{len(study.selection.order):,} of {counted(width, 'numeric column')}"
        text = f"Stepwise selection kept {kept}. "
    if not study.is_informed:
        return text + "None gives clear evidence."
    evidence = study.importance.evidence
    first, *others = study.telling[:3]
    notable = [j for j in others if evidence[j] > _NOTABLE_EVIDENCE * evidence[first]]
    text += f"The most evidence comes from {named(names[j] for j in [first, *notable])}."
    if not study.needed:
        return f"{text} No single column is clearly needed."
    return f"{text} The hardest to replace is {quoted(names[study.needed[0]])}."


def _choice(evaluation: Evaluation) -> str:
    """Return which family of model is best, and whether a smaller one would do."""
    best, smallest = best_of(evaluation)
    rivals = evaluation.comparison
    own = next(family for family, each in rivals.items() if each is evaluation)
    measure = "log loss" if evaluation.costs is None else "cost"
    text = f"This page uses the {own} model"
    own_loss = _losses(evaluation) @ evaluation.weights
    best_loss = _losses(rivals[best]) @ evaluation.weights
    if own_loss == best_loss:
        text += f", which has the lowest {measure}."
    else:
        text += f". The {best} one (--model {_OPTIONS[best]}) has the lowest {measure}."
    if rivals[smallest].n_parameters < rivals[best].n_parameters:
        text += (
            f" The {smallest} one (--model {_OPTIONS[smallest]}) is about as good, with "
            f"{rivals[smallest].n_parameters:,} parameters against {rivals[best].n_parameters:,}."
        )
    return text
