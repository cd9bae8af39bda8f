"""Text columns in the self-tuned model, on generated text."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.special import log_softmax
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import roc_auc_score

from posteriori import BayesClassifier, MultinomialNB, load
from posteriori.model.blocks.text import TextBlock
from posteriori.tables.batch import Bag, Batch, Categories
from tests import allow
from tests.storage.test_file import MIXED, SAVED
from tests.support import FIRST_SEED, NB, log_loss, same, table


def corpus(n_rows, n_words=600, shares=(0.6, 0.25, 0.1, 0.05), apart=0.8, burst=30, seed=0):
    """Texts of very different lengths. The smaller `burst`, the more each repeats its own words."""
    random = np.random.default_rng(seed)
    topics = np.exp(apart * random.normal(size=(len(shares), n_words))) / np.arange(3, n_words + 3)
    topics /= topics.sum(axis=1, keepdims=True)
    words, y = [f"w{i}" for i in range(n_words)], random.choice(len(shares), n_rows, p=shares)
    texts = [
        " ".join(random.choice(words, 4 + int(length), p=random.dirichlet(burst * topics[k])))
        for k, length in zip(y, random.lognormal(3, 1, n_rows), strict=True)
    ]
    return pd.DataFrame({"text": texts}), y


X, y = corpus(1600)
TRAIN, TEST = (X[:600], y[:600]), (X[600:], y[600:])
WORDS = CountVectorizer(dtype=float).fit(X.text[:90])
COUNTS, LABELS = WORDS.transform(X.text[:90]), y[:90]
BLANK = TextBlock(np.array([0.2, 0.7, 9.0]), 0, 0.3)


def batch(rows):
    bag = Bag(csr_array(COUNTS[rows]), WORDS.get_feature_names_out())
    nothing = np.empty((len(LABELS[rows]), 0))
    return Batch(nothing, Categories(nothing, ()), (bag,))


def fitted(rows):
    return BLANK.summarise(batch(rows), LABELS[rows], 4)


def scores(view, rows):
    return view.scorer(batch(rows))(slice(0, len(LABELS[rows])))


@pytest.fixture(scope="module")
def model():
    return BayesClassifier().fit(*TRAIN)


def test_scores_follow_the_formula():
    counts = np.eye(4)[LABELS[:60]].T @ COUNTS[:60].toarray()
    known = counts.any(axis=0)
    counts, new = counts[:, known], COUNTS[60:].toarray()[:, known]
    totals = counts.sum(axis=0)
    shares = counts + 0.3 * totals**0.5 / np.mean(totals**0.5)
    shares /= shares.sum(axis=1, keepdims=True)
    vectors = np.log1p(new) * np.log1p(60 / (totals + 0.3))
    vectors /= np.sqrt(25 + (vectors**2).sum(axis=1, keepdims=True))
    terms = [np.log(shares) @ new.T, np.log(shares) @ vectors.T, np.sqrt(shares) @ vectors.T]
    view = fitted(slice(60))
    same(list(view.terms(batch(slice(60, 90)))), terms)
    same(scores(view, slice(60, 90)), np.tensordot(BLANK.weights, terms, 1))


def test_statistics_add_subtract_and_scale():
    first, second, whole, rows = (
        fitted(slice(40)),
        fitted(slice(40, 90)),
        fitted(slice(90)),
        [3, 70],
    )
    assert len(first.words.levels) < len(whole.words.levels)
    same(scores(first + second, rows), scores(whole, rows))
    same(scores(whole - second, rows), scores(first, rows))
    same(scores(first.scaled(2) + second, rows), scores(first + whole, rows))
    same(scores(replace(whole.scaled(1e-3), alpha=0.3e-3), rows), scores(whole, rows))


def test_leave_one_out_is_counting_again_without_the_row():
    left_out = fitted(slice(90)).leave_one_out(batch(slice(90)), LABELS)
    for i in range(0, 90, 6):
        same(left_out[:, [i]], scores(fitted(np.delete(np.arange(90), i)), [i]))


def test_the_contributions_of_words_add_up():
    view, first, second = fitted(slice(60)), np.array([0]), np.array([2])
    for i in range(60, 65):
        lead = np.subtract(*scores(view, [i])[[0, 2], 0])
        by_word = view.word_contributions(batch([i]), first, second)
        assert set(by_word) == set(X.text[i].split())
        same(sum(by_word.values()), lead)
        same(view.contributions(batch([i]), first, second), [[lead]])


def test_tfidf_beats_plain_counts_where_words_come_in_bursts():
    def plain_loss(counts, y, alpha):
        """At the temperature that suits the test rows best."""
        model = MultinomialNB(alpha=alpha).fit(counts[:600], y[:600])
        joint, priors = model.predict_joint_log_proba(counts[600:]), model.class_log_prior_
        logs = [log_softmax(w * (joint - priors) + priors, 1) for w in np.geomspace(0.02, 1, 20)]
        return min(-each[np.arange(1000), y[600:]].mean() for each in logs)

    ratios = []
    for seed in range(FIRST_SEED, FIRST_SEED + 4):
        X, y = corpus(1600, seed=seed)
        counts = CountVectorizer().fit(X.text[:600]).transform(X.text)
        plain = min(plain_loss(counts, y, alpha) for alpha in (0.1, 1.0))
        ratios.append(log_loss(BayesClassifier().fit(X[:600], y[:600]), X[600:], y[600:]) / plain)
    assert np.mean(ratios) < 0.97


def test_plain_counts_carry_long_texts_over_a_few_words():
    X, y = corpus(1500, n_words=12, apart=0.3, burst=1e6)
    tuned, right = (kind().fit(X[:700], y[:700]) for kind in (BayesClassifier, NB))
    assert log_loss(tuned, X[700:], y[700:]) < log_loss(right, X[700:], y[700:]) + 0.02


def test_text_that_says_nothing_leaves_the_priors(model):
    noise = BayesClassifier().fit(TRAIN[0], np.random.default_rng(0).permutation(TRAIN[1]))
    priors = np.bincount(TRAIN[1]) / 600
    assert log_loss(noise, *TEST) < -np.log(priors[TEST[1]]).mean() + 0.03
    same(model.predict_proba(pd.DataFrame({"text": ["", None, "never seen"]})), [priors] * 3)


def test_a_class_without_text_is_not_ruled_in_by_it():
    X, y = TRAIN
    model = BayesClassifier().fit(X.assign(text=X.text.where(y != 1)), y)
    others = TEST[1] != 1
    assert np.mean(model.predict(TEST[0][others]) == 1) < 0.1


def test_merged_halves_do_about_as_well_as_one_fit(model):
    halves = [BayesClassifier().fit(X[part], y[part]) for part in (slice(300), slice(300, 600))]
    assert log_loss(halves[0].merge(halves[1]), *TEST) < 1.25 * log_loss(model, *TEST)


@pytest.mark.parametrize("kind", [BayesClassifier, NB])
def test_a_text_of_new_words_is_novel_where_new_words_were_rare(kind):
    X, y = corpus(1500, n_words=40, burst=1e6)
    model = kind().fit(X[:700], y[:700])
    found = model.typicality(pd.DataFrame({"text": ["nobody said that", ""]}))
    assert found[0] < 0.01
    assert found[1] == 1
    assert 0.005 < np.mean(model.typicality(X[700:]) < 0.05) < 0.1


def test_new_words_are_usual_where_every_text_has_some():
    own = X.assign(text=X.text + [f" name{i} place{i} date{i}" for i in range(len(X))])
    found = BayesClassifier().fit(own[:600], y[:600]).typicality(own[600:])
    assert 0.01 < np.mean(found < 0.05) < 0.1


def test_a_new_topic_is_novel():
    X, y = corpus(900, apart=1.5, shares=(0.45, 0.3, 0.05, 0.2), burst=300)
    known = y[:600] < 3
    found = BayesClassifier().fit(X[:600][known], y[:600][known]).typicality(X[600:])
    assert roc_auc_score(y[600:] == 3, -found) > 0.7


def test_length_alone_hardly_moves_typicality(model):
    long = TEST[0][TEST[0].text.str.count(" ") > 60]
    once, tenfold = model.typicality(long), model.typicality((long + " ") * 10)
    assert np.abs(once - tenfold).mean() < 0.04


@allow.pooled_models
def test_a_format_1_file_keeps_its_typicality_and_merges_with_a_new_model():
    old = load(SAVED / "format1/tuned.bayes")
    same(old.typicality(MIXED.assign(note=MIXED.note + " something else")), old.typicality(MIXED))
    y = table()[1]
    new = BayesClassifier().fit(MIXED, y)
    for merged in (old.merge(new), new.merge(old)):
        assert merged.score(MIXED, y) > 0.95


def test_the_file_holds_only_counts_above_zero(tmp_path):
    y = np.arange(400) % 40
    texts = [" ".join(f"w{k}x{(i + j) % 41}" for j in range(8)) for i, k in enumerate(y)]
    X, path = pd.DataFrame({"text": texts}), tmp_path / "model.bayes"
    model = BayesClassifier().fit(X, y)
    model.save(path)
    assert path.stat().st_size < 30 * len(set(" ".join(texts).split())) + 8000
    same(load(path).predict_proba(X), model.predict_proba(X), 0)
