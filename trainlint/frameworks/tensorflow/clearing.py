"""What a program may do before it clears the graph, and lose nothing by that."""

GRAPH_PACKAGES = ("tensorflow.", "keras.")
# Libraries that are often used beside a graph, and never build or run one.
_GRAPHLESS = """PIL absl click cv2 gym gymnasium h5py imageio joblib librosa loguru matplotlib mlflow nltk
    numpy pandas progressbar psutil scipy seaborn six skimage sklearn termcolor tqdm wandb yaml"""
GRAPHLESS_PACKAGES = frozenset(_GRAPHLESS.split())
GRAPH_IMPORTERS = frozenset({"tensorflow.train.import_meta_graph"})  # they bring collections along

# The beginnings of the names that build nothing in a graph, and keep nothing of one.
_LEAVE_GRAPH_EMPTY = {
    "keras": """backend.image_data_format backend.set_image_data_format callbacks.CSVLogger
        callbacks.EarlyStopping callbacks.LearningRateScheduler callbacks.ModelCheckpoint
        callbacks.ReduceLROnPlateau datasets. preprocessing. utils.""",
    "tensorflow": """ConfigProto GPUOptions app. config. disable_ examples. get_logger gfile. io.gfile.
        logging. random.set_random_seed random.set_seed set_random_seed""",
}
LEAVE_GRAPH_EMPTY = tuple(
    f"{package}.{name}" for package, names in _LEAVE_GRAPH_EMPTY.items() for name in names.split()
)

HISTORY_MODEL = "model"  # the attribute by which the result of `fit` keeps its model

# They show that an object from another library may be a model in the graph.
MODEL_METHODS = frozenset({"__call__", "evaluate", "get_weights", "predict", "predict_on_batch"})
