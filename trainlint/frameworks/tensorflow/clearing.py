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

# Functions and methods, by their last name, whose outcome depends on all that a graph or a checkpoint holds.
_READ_WHOLE_GRAPH = """CheckpointReader NewCheckpointReader all_variables as_graph_def as_graph_element
    assign_from_checkpoint assign_from_checkpoint_fn convert_variables_to_constants get_collection
    get_collection_ref get_losses get_model_variables get_operation_by_name get_operations
    get_regularization_loss get_regularization_losses get_tensor_by_name get_total_loss get_variable_scope
    get_variables get_variables_by_name get_variables_to_restore global_variables import_graph_def
    import_meta_graph init_from_checkpoint list_variables load_checkpoint load_variable local_variables
    make_template model_variables moving_average_variables print_tensors_in_checkpoint_file restore
    reuse_variables trainable_variables warm_start"""
READ_WHOLE_GRAPH = frozenset(_READ_WHOLE_GRAPH.split())
SHARING_KEYWORDS = ("reuse", "_reuse", "by_name")  # unless false, they find weights by their names
VARIABLE_SCOPE = "tensorflow.variable_scope"  # it takes `reuse` by position too

LAYER_LOOKUP = "get_layer"
# Parameters that take a name, and those that may take a dict whose keys are names.
NAME_KEYWORDS = ("monitor",)
KEYED_KEYWORDS = ("feed_dict", "loss", "loss_weights", "metrics", "x", "y")
NAME_ATTRIBUTES = frozenset({"input_names", "metrics_names", "name", "output_names"})
RETURNS_LOGS = "return_dict"  # makes `evaluate` and the like give their results by name
HISTORY = "history"  # the attribute by which a model or a callback keeps its logs
CALLBACK_LOGS = "logs"  # the parameter of a callback's methods
NUMBERED_NAME = r"_\d|:\d"  # as in `dense_5`, `val_auc_1` and `Mean:0`
