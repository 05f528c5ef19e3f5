"""What it does: Finds a scaler, imputer, vectoriser, feature selector or PCA that learns from rows which are held
out and scored afterwards.

Why it is bad: The held-out rows have shaped the features, so their score no longer measures unseen data. A step
that reads the labels can raise it greatly: on pure noise, `SelectKBest` gave an accuracy of 0.80 in place of 0.52.
A step that does not, such as a scaler, usually changes the score very little.

Example:
    import numpy as np
    from sklearn.feature_selection import SelectKBest
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import accuracy_score
    from sklearn.model_selection import train_test_split

    X, y = np.random.randn(200, 10000), np.random.randint(2, size=200)
    X = SelectKBest(k=100).fit_transform(X, y)
    X_train, X_test, y_train, y_test = train_test_split(X, y)
    model = LogisticRegression().fit(X_train, y_train)
    score = accuracy_score(y_test, model.predict(X_test))

Use instead:
    import numpy as np
    from sklearn.feature_selection import SelectKBest
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import accuracy_score
    from sklearn.model_selection import train_test_split

    X, y = np.random.randn(200, 10000), np.random.randint(2, size=200)
    X_train, X_test, y_train, y_test = train_test_split(X, y)
    selector = SelectKBest(k=100).fit(X_train, y_train)
    model = LogisticRegression().fit(selector.transform(X_train), y_train)
    score = accuracy_score(y_test, model.predict(selector.transform(X_test)))
"""

from collections.abc import Iterator

from trainlint.api import Program, Report, rule, step
from trainlint.api.flow import ALL_ROWS, ANYTHING, comes_from
from trainlint.api.roles import Data


@rule("TL802", "fit-before-split", frameworks=("scikit-learn",))
def check(program: Program) -> Iterator[Report]:
    for fit in program.calls(Data.LEARNS):
        for split in program.calls(Data.HOLDS_OUT):
            is_split = any(comes_from(program, rows, fit, ALL_ROWS).on_some_path for rows in split.arguments)
            if is_split and any(comes_from(program, s, split, ANYTHING).on_some_path for s in program.calls(Data.SCORES)):
                yield Report(
                    fit,
                    f"`{program.text(fit)}` learns from rows that are held out later",
                    "Split first, and fit on the training rows alone.",
                    [step(fit, "it learns here"), step(split, "the rows are split here")],
                )
                break
