"""The settings: one frozen model for each stage, and the file that holds them."""

from tokenize_pipeline.config.file import load_config, parse_config, reload_config
from tokenize_pipeline.config.models import Config

__all__ = ["Config", "load_config", "parse_config", "reload_config"]
