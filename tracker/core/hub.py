"""Downloading weights from Hugging Face."""

from pathlib import Path


def download_file(name: str, file_name: str, revision: str | None) -> Path:
    """Return the cached copy of one file of the model `name`."""
    try:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache
    except ImportError:
        raise ValueError(
            f"weights is {name!r}, which is no directory; to download it, add the `deep` extra: pip install '.[deep]'"
        ) from None
    try:
        # A copy in the cache is used without asking the hub, which a robot may not reach.
        cached = try_to_load_from_cache(name, file_name, revision=revision)
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, file_name, revision=revision))
    # The hub lets its HTTP client's and its transfer library's errors through, and they have no common base class.
    except Exception as error:
        reason = " ".join(str(error).split())
        raise ValueError(f"weights is {name!r}, which is no directory and could not be downloaded: {reason}") from error
