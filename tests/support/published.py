"""Models from Hugging Face. They are downloaded once, to its cache."""

import os

import pytest


def published_file(repository, file):
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(repository, file)
    except OSError as error:
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"needs {repository}: {error}"
        )
