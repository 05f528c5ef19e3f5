"""Read YAML, JSON and TOML files as plain data, and compose them as Hydra and OmegaConf do."""

YAML = (".yaml", ".yml")
JSON = (".json",)
TOML = (".toml",)


def is_configuration(path: str) -> bool:
    """Whether code may read its settings from the file at `path`."""
    return path.endswith(YAML + JSON + TOML)
