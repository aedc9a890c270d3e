"""The four protocols, and the figures that the papers print."""

from motewatch.learning.catalogue import FAMILIES
from motewatch.studies.protocol import Entry, Paper
from motewatch.tuning.space import Branch, Choice, Dimension, Integer, Parameters, Real

_FORMULA = (
    "The labels are floor(2RN/L) in all rows but one, and two inputs decide the other two. A low error shows that a "
    "model has learned that formula along one line of settings; it does not show that the model counts barriers."
)
_BIAS = (
    "Bias here is the mean of predicted minus observed, which cannot exceed the RMSE. Several published biases do, "
    "so the paper's bias must be another quantity."
)
_IMAGES = (
    "Our copy of the paper has no images, so its figures are drawn afresh from their captions and cannot be compared."
)
_TIMES = "Times are from other machines and libraries."


def _scores(names: str, *values: float | None) -> dict[str, float]:
    return {name: value for name, value in zip(names.split(), values, strict=True) if value is not None}


# Table 5: each parameter's range, and the optimum that was published.
_TABLE_5: dict[str, tuple[str, dict[str, tuple[Dimension, float]]]] = {
    "CatBoost": (
        "catboost",
        {
            "depth": (Integer(1, 15), 5),
            "learning_rate": (Real(0.01, 0.1), 0.0985),
            "iterations": (Integer(10, 400), 375),
            "random_strength": (Real(0, 0.2), 0.0593),
            "l2_leaf_reg": (Real(1, 10), 1),
        },
    ),
    "XGBoost": (
        "xgboost",
        {
            "eta": (Real(0.1, 0.9), 0.213),
            "max_depth": (Integer(3, 20), 3),
            "n_estimators": (Integer(10, 200), 200),
            "alpha": (Real(0, 1e-4), 1e-4),
            "lambda": (Real(0.5, 1), 0.5),
            "min_child_weight": (Integer(1, 6), 1),
            "subsample": (Real(0.6, 1), 0.6),
        },
    ),
    "LightGBM": (
        "lightgbm",
        {
            "num_leaves": (Integer(2, 100), 7),
            "min_data_in_leaf": (Integer(10, 300), 10),
            "max_depth": (Integer(1, 15), 15),
            "learning_rate": (Real(0.01, 0.1), 0.0999),
        },
    ),
    "RF": (
        "random-forest",
        {
            "n_estimators": (Integer(5, 400), 12),
            "min_samples_split": (Integer(2, 50), 2),
            "min_samples_leaf": (Integer(1, 50), 1),
            "max_depth": (Integer(1, 100), 45),
            "max_features": (Integer(1, 15), 14),
            "min_weight_fraction_leaf": (Real(0, 0.5), 0.0),
        },
    ),
    "DT": (
        "decision-tree",
        {
            "max_features": (Real(0.4, 1.0), 0.4),
            "min_samples_split": (Integer(2, 10), 2),
            "min_samples_leaf": (Integer(1, 20), 1),
            "max_depth": (Integer(1, 15), 13),
        },
    ),
}
_TABLE_7 = {
    "CatBoost": (0.7758, 0.6298, 0.6018, 0.9998),
    "XGBoost": (1.8988, 1.4660, 3.6055, 0.9989),
    "LightGBM": (5.7295, 4.2256, 32.8267, 0.9903),
    "RF": (5.2424, 3.9239, 27.4825, 0.9919),
    "DT": (7.7824, 7.1304, 60.5652, 0.9821),
}
PAPER_SWARM = "pso:particles=20,inertia=0.9,cognitive=0.5,social=0.3"


def table_5_space(label: str) -> dict[str, Dimension]:
    return {name: dimension for name, (dimension, _) in _TABLE_5[label][1].items()} | {"target": Choice(["raw"])}


def _table_5_optimum(label: str) -> Parameters:
    return {name: value for name, (_, value) in _TABLE_5[label][1].items()} | {"target": "raw"}


CATBOOST_PSO = Paper(
    name="catboost-pso",
    title="CatBoost tuned by particle swarm",
    source="Ileri, International Journal of Machine Learning and Cybernetics",
    files=("lt-fs-id.csv",),
    metrics=("rmse", "mae", "mse", "r2"),
    test_share=0.25,
    repeats=30,
    one_split=True,
    pace=0.33,  # swarms soon settle on small models, and come back to points that are known
    entries=(
        *(
            Entry(
                f"{label}-PSO",
                model,
                _scores("rmse mae mse r2", *_TABLE_7[label]),
                PAPER_SWARM,
                1000,
                table_5_space(label),
                _table_5_optimum(label),
                group="main",
                quick_optimizer=PAPER_SWARM.replace("=20", "=4"),
            )
            for label, (model, _) in _TABLE_5.items()
        ),
        *(
            Entry(f"{label}, grid phase", model, budget=128, space=table_5_space(label), repeats=1)
            for label, (model, _) in _TABLE_5.items()
        ),
        *(
            Entry(
                f"{label}, published optimum",
                model,
                parameters=_table_5_optimum(label),
                group="varied",
                own_splits=True,
            )
            for label, (model, _) in _TABLE_5.items()
        ),
    ),
    exhibits=(
        ("Table 3: the data", "statistics"),
        ("Figure 2: histograms", "histograms"),
        ("Figure 3: box plots", "box plots"),
        ("Table 5: parameters", "parameters"),
        ("Table 6: R² over the swarm's seeds", "spread"),
        ("Figure 8: R² over the swarm's seeds", "spread plot"),
        ("Figure 9: convergence", "convergence"),
        ("Figure 10: regression lines", "agreement"),
        ("Table 8: complexity", "complexity"),
        ("Table 9: times", "times"),
        ("Figure 11: impurity importance", "impurity"),
        ("Varied splits", "varied"),
        ("The labels against exact counts", "overstatement"),
    ),
    differences=(
        "The published scores are those of the best of 30 runs, chosen by their test rows (Table 7). Ours are means "
        "over the runs, each tuned on training rows alone. Table 6 gives the best of each for comparison.",
        "The paper's split is not given. With 46 test rows the split matters more than the search: see Varied splits.",
        "Motewatch's default may take logarithms and choose a smooth model, which suits a product better than trees.",
        _FORMULA,
        _TIMES,
    ),
    ours=(
        "The split; fitness is the five-fold MSE of the training rows.",
        "The grids: the finest over Table 5's ranges with at most 128 points.",
        "The swarm's first velocities, and a stop at the walls. The inertia comes from Table 4; Eq. 13 omits it.",
        "R² is 1 minus the ratio that Eq. 18 prints. A max_features above 4 means all four inputs.",
    ),
    unavailable=f"{_IMAGES} The results of the grid phase are not published.",
    quoted={
        "LT-FS-ID": _scores("rmse mse", 6.47, 41.87),
        "ANN": _scores("rmse mse", 46.37, 2150.2),
        "GRNN": _scores("rmse mse", 57.56, 3312.0),
        "RF": _scores("rmse mse", 32.15, 1033.6),
        "GPR": _scores("rmse mse", 63.83, 4074.7),
        "FANN": _scores("rmse r2", 48.36, 0.79),
        "IT3FLS": _scores("rmse r2", 5.36, 0.997),
        "P2CA-GAM-ID": _scores("rmse r2", 15.22, 0.97),
        "ENFS-Uni0-reg": _scores("rmse", 11.16),
    },
    tables={
        "spread": {
            "CatBoost-PSO": (0.9997, 7.2476e-05, 0.9998),
            "XGBoost-PSO": (0.9983, 0.0004, 0.9989),
            "LightGBM-PSO": (0.9826, 0.0267, 0.9903),
            "RF-PSO": (0.9871, 0.0103, 0.9919),
            "DT-PSO": (0.9781, 0.0119, 0.9821),
        },
        "times": {
            "CatBoost-PSO": (365.014, 116.0589, 0.7009, 0.4326),
            "XGBoost-PSO": (67.4722, 33.3975, 2.015, 1.6232),
            "LightGBM-PSO": (8.8765, 6.2572, 2.1063, 1.5566),
            "RF-PSO": (72.5962, 45.7289, 3.6933, 1.5708),
            "DT-PSO": (1.593, 1.2701, 0.7084, 0.4787),
        },
    },
)

_SINGH = "rmse r mse bias seconds"
_SVR_GRID: dict[str, Dimension] = {
    "C": Real(0.01, 100, log=True),
    "epsilon": Real(1e-4, 1, log=True),
    "degree": Choice([3]),
}

LT_FS_ID = Paper(
    name="lt-fs-id",
    title="LT-FS-ID: log-transformed, feature-scaled SVR",
    source="Singh, Amutha, Nagar, Sharma and Lee (2022)",
    files=("lt-fs-id.csv",),
    metrics=tuple(_SINGH.split()),
    test_share=0.2,
    repeats=5,
    one_split=False,
    entries=(
        *(
            Entry(
                label,
                "lt-fs-svr",
                _scores(_SINGH, *scores),
                budget=25,
                space=_SVR_GRID | {"scaling": Choice([scaling])},
                parameters={"C": 0.1, "epsilon": 0.01},
                group="main",
            )
            for label, scaling, scores in (
                ("LT-ZM-SVR", "z-score", (6.47, 0.98, 41.87, 12.35, 0.65)),
                ("LT-NS-SVR", "none", (12.66, 0.96, 160.15, 36.3, 2.21)),
                ("LT-CM-SVR", "centre-mean", (2.39, 0.94, 5.727, 6.24, 0.59)),
                ("LT-MM-SVR", "min-max", (4.59, 0.97, 21.1, 15.62, 0.51)),
            )
        ),
        Entry("LT-ZM-SVR at the published C and epsilon", "lt-fs-svr", parameters=FAMILIES["lt-fs-svr"].start),
        *(
            Entry(label, model, _scores(_SINGH, *scores), parameters=FAMILIES[model].start | {"inputs": "log"})
            for label, model, scores in (
                ("ANN", "feed-forward", (46.37, 0.38, 2150.2, -36.12, 1.81)),
                ("GRNN", "grnn", (57.56, 0.96, 3312.0, 49.62, 2.02)),
                ("GPR", "gaussian-process", (63.83, 0.94, 4074.7, 50.96, 1.71)),
                ("Random forest", "random-forest", (32.15, 0.99, 1033.6, 28.62, 2.7)),
            )
        ),
    ),
    exhibits=(
        ("The grid's choices", "parameters"),
        ("Figure 4: importance|Figure 5: partial dependence|Figure 7: sensitivity", "dependence"),
        ("Figure 6: predictions and errors", "errors"),
        ("The labels against exact counts", "overstatement"),
    ),
    differences=(
        "The headline is the grid's choice. The row at the published C and epsilon is the nearer match to the paper, "
        "which gives neither its grid nor its kernel's degree.",
        "The benchmarks' published errors are far above ours. A published R near 1 beside an RMSE of 30 to 60 means a "
        "large offset or a wrong scale, which we do not see with any of these models.",
        _BIAS,
        _FORMULA,
        _TIMES,
    ),
    ours=(
        "The splits; five-fold cross-validation of the training rows.",
        "The grid: C from 0.01 to 100 and epsilon from 0.0001 to 1, by factors of ten. The kernel is (x.y + 1)³.",
        "The benchmarks' settings: the catalogue's starting values, on z-scores of the logarithms.",
    ),
    unavailable=_IMAGES,
)

_SEVEN = ("svr", "gaussian-process", "binary-tree", "bagging", "lsboost", "kernel", "linear")

AUTOML_ID = Paper(
    name="automl-id",
    title="AutoML-ID: Bayesian choice among seven families",
    source="Singh and colleagues (2022)",
    files=("lt-fs-id.csv", "ff-ann-id.xlsx"),
    metrics=("rmse", "r", "bias", "seconds"),
    test_share=0.2,
    repeats=5,
    one_split=False,
    gaussian=True,
    entries=(
        Entry(
            "AutoML",
            "auto",
            _scores("rmse r bias", 30.59, 0.92, 18.13),
            "bayesian",
            120,
            {"model": Branch({name: FAMILIES[name].space for name in _SEVEN})},
            group="main",
        ),
        *(
            Entry(label, model, parameters=FAMILIES[model].start)
            for label, model in (
                ("FFNN", "feed-forward"),
                ("RNN", "elman"),
                ("RBN", "radial-basis"),
                ("Exact RBN", "exact-radial-basis"),
                ("GRNN", "grnn"),
            )
        ),
    ),
    exhibits=(
        ("Training and test scores", "training"),
        ("Table 2: each family's best", "families"),
        ("Figure 2: importance|Figure 3: partial dependence|Sensitivity", "dependence"),
        ("Figure 4: the Bayesian search", "convergence"),
        ("Figures 5 and 6: predictions and errors", "errors"),
    ),
    differences=(
        "The published figures shown are the paper's own on the LT-FS-ID table. Its main result (R 1, RMSE 0.007, bias "
        "-0.006; GRNN: R 0.97, RMSE 64.61) is on a Gaussian table that is not public, so it cannot be rerun.",
        "An RMSE of 0.007 needs labels that are a smooth function of the inputs. Rounding alone costs 0.29.",
        "Our Gaussian process learns a scale for each input and a trend; the paper tunes only its noise.",
        _FORMULA,
    ),
    ours=(
        "The splits; five folds; the families' ranges; four proposals at a time, weighed by their predicted cost.",
        "The five networks' settings: the catalogue's starting values.",
        "Our own Gaussian sweep: the 182 published settings, with sigmas of a quarter of each side, counted exactly.",
    ),
    unavailable=f"{_IMAGES} It also lacks Tables 1 to 4.",
)

_DETECTION = "accuracy precision recall f1"

CATBOOST_LYREBIRD = Paper(
    name="catboost-lyrebird",
    title="CatBoost tuned by the Lyrebird algorithm",
    source="Abinayaa and colleagues (2024)",
    files=("WSN-DS.csv.gz",),
    metrics=("accuracy", "macro_f1", "precision", "recall", "f1"),
    test_share=0.2,
    repeats=1,
    one_split=False,
    classifies=True,
    entries=(
        Entry(
            "LOA-Cb-C",
            "catboost",
            _scores(f"{_DETECTION} macro_f1", 0.9966, 0.99, 0.99, 0.99, 0.979),
            "lyrebird:population=4",
            24,
            {
                "iterations": Choice(range(100, 1000, 100)),
                "depth": Integer(4, 10),
                "learning_rate": Choice([0.01, 0.05, 0.1, 0.5]),
            },
            group="main",
        ),
        *(
            Entry(label, model, _scores(_DETECTION, *scores), parameters=FAMILIES[model].start)
            for label, model, scores in (
                ("Gradient boosting", "gradient-boosting", (0.996, None, None, 0.98)),
                ("SVM", "svm", (0.9872, None, None, None)),
                ("RF", "random-forest", (0.98, 0.99, 0.96, 0.97)),
                ("DT", "decision-tree", (0.97, 0.94, 0.95, 0.95)),
                ("NB", "naive-bayes", (0.946, 0.32, 0.76, 0.45)),
                ("LR", "logistic", (0.934, 0.88, 0.77, 0.82)),
                ("ANN", "mlp", (0.9196, 1.0, 1.0, 1.0)),
                ("KNN", "knn", (0.838, 0.69, 0.66, 0.68)),
            )
        ),
    ),
    exhibits=(
        ("Table 2: the classes", "classes"),
        ("Table 3: the chosen parameters", "parameters"),
        ("The search", "convergence"),
        ("Tables 4 to 6", "detection"),
    ),
    differences=(
        "All 18 columns are inputs here, as they appear to be in the paper. The ids and the time hint at the label, "
        "and a random split puts near copies of test rows into training. Motewatch's default uses neither ids nor time "
        "as numbers, and judges each report against its round and past.",
        "The baselines' published figures are quoted by the paper from other work, with other splits and settings. "
        "Ours are rerun on this split; precision, recall and F1 are weighted by class.",
        "The paper's Table 2 and its Table 5 give different test counts. We worked out its macro-F1 from Table 5.",
    ),
    ours=(
        "The split. Eq. 1's weights are all 1, on means over the classes. No F1 threshold ends the search.",
        "Four lyrebirds for five generations after the first, on a 50,000-row sample with a fifth for validation.",
        "The baselines' settings: the catalogue's starting values. Those that scale badly learn from a sample.",
    ),
    unavailable=_IMAGES,
    quoted={
        "MVFS": _scores(_DETECTION, 0.995, 0.97, 0.96, 0.96),
        "DLDM": _scores("accuracy", 0.992),
        "CNN": _scores(_DETECTION, 0.9879, 0.94, 0.92, 0.93),
        "MLML": _scores(_DETECTION, 0.9765, 0.94, 0.96, 0.93),
        "DNN": _scores(_DETECTION, 0.9704, 0.82, 0.82, 0.82),
        "CNN + RNN": _scores(_DETECTION, 0.9686, 0.85, 0.85, 0.82),
        "RNN": _scores(_DETECTION, 0.9648, 0.85, 0.69, 0.75),
        "NNC-PSOR": _scores(_DETECTION, 0.93, 0.93, 0.92, 0.92),
    },
    tables={
        "classes": {
            "Normal": (272_087, 67_979),
            "Blackhole": (8019, 2030),
            "Grayhole": (11_653, 2943),
            "Flooding": (2694, 618),
            "TDMA": (5275, 1363),
        },
        "Table 4": {
            "Normal": (0.99, 0.02, 0.99, 0.99, 0.99, 1.0),
            "Flooding": (0.97, 0.0, 0.94, 0.97, 0.96, 0.99),
            "TDMA": (0.93, 0.0, 1.0, 0.93, 0.96, 0.95),
            "Grayhole": (0.97, 0.0, 0.98, 0.97, 0.98, 1.0),
            "Blackhole": (0.99, 0.0, 0.98, 0.99, 0.98, 1.0),
            "(weighted)": (0.99, 0.01, 0.99, 0.99, 0.99, 0.99),
        },
        "Table 5": {
            "Normal": (67_914, 37, 0, 31, 3),
            "Flooding": (16, 663, 0, 0, 0),
            "TDMA": (93, 0, 1249, 1, 0),
            "Grayhole": (33, 0, 0, 2798, 33),
            "Blackhole": (0, 0, 0, 9, 2052),
        },
        "Table 6": {"accuracy": (0.9966,), "error": (0.0034,), "kappa": (0.98,), "mae": (0.0025,), "rmse": (0.034,)},
    },
)

PAPERS = {paper.name: paper for paper in (CATBOOST_PSO, CATBOOST_LYREBIRD, LT_FS_ID, AUTOML_ID)}
