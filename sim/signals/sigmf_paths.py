"""The files of a SigMF pair. This does not import the SigMF library, which is slow to load."""

import json
from pathlib import Path

PAIR_SUFFIXES = (".sigmf-meta", ".sigmf-data")


def find_pair_paths(path: Path) -> tuple[Path, Path]:
    """Return the metadata and dataset paths of the pair that ``path`` belongs to.

    The dataset is the one that ``core:dataset`` names, if any. Neither file need exist or be valid.
    """
    metadata_path, dataset_path = (
        path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)
        for suffix in PAIR_SUFFIXES
    )
    try:
        dataset_name = json.loads(metadata_path.read_bytes())["global"]["core:dataset"]
        return metadata_path, path.parent / dataset_name if dataset_name else dataset_path
    except OSError, ValueError, LookupError, TypeError, RecursionError:
        return metadata_path, dataset_path
