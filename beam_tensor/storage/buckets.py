"""Connects pyarrow to a bucket, with the settings that Beam's own client would use for it."""

import os
import sys
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import pyarrow as pa
from pyarrow import fs

from beam_tensor.errors import TensorError

# pyarrow's own limits are three attempts, each with 1 s to connect and 3 s of silence.
ATTEMPTS, _TIMEOUT_SECONDS = 6, 60


def locate(url: str, silence_seconds: int = _TIMEOUT_SECONDS) -> tuple[fs.FileSystem, str]:
    """Return the file system that holds a URL, and the path within it."""
    # Only the bucket is parsed as a URL: a key may hold spaces and percent signs.
    scheme, _, rest = url.partition("://")
    bucket, slash, key = rest.partition("/")
    # A forked worker must not share its parent's connections.
    context = os.getpid(), *((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))
    settings = _s3_settings(context) | {"request_timeout": silence_seconds} if scheme == "s3" else {}
    system, root = _connect(scheme, bucket, context, **settings)
    return system, root.rstrip("/") + slash + key


@lru_cache(maxsize=16)
def _connect(scheme: str, bucket: str, context: object, /, **settings: Any) -> tuple[fs.FileSystem, str]:
    try:
        if scheme == "s3" and "@" not in bucket:
            return _connect_to_s3(bucket, **settings), bucket
        system, root = fs.FileSystem.from_uri(f"{scheme}://{bucket}/")
    except (ValueError, ImportError, pa.ArrowException) as error:
        raise TensorError(f"pyarrow has no file system for {scheme}://. Copy the files to a local folder.") from error
    return system, root


def _connect_to_s3(bucket: str, **settings: Any) -> fs.FileSystem:
    if not settings["endpoint_override"]:
        with suppress(OSError):  # pyarrow does not follow a redirect to the bucket's region
            settings["region"] = fs.resolve_s3_region(bucket)
    return fs.S3FileSystem(
        connect_timeout=_TIMEOUT_SECONDS,
        retry_strategy=fs.AwsStandardS3RetryStrategy(ATTEMPTS),
        allow_delayed_open=True,  # a small file then takes one request
        **settings,
    )


def _s3_settings(context: object) -> dict[str, Any]:
    """Beam's options come first, then the environment, then the AWS profile."""
    given, variable = _s3_options(), os.environ.get
    keys = [given.get(f"aws_{name}") for name in ("access_key_id", "secret_access_key", "session_token")]
    profile, keys = _with_aws_profile(keys, context) if find_spec("botocore") else ({}, keys)
    endpoint = given.get("endpoint_url") or variable("AWS_ENDPOINT_URL_S3") or variable("AWS_ENDPOINT_URL")
    return {
        **dict(zip(("access_key", "secret_key", "session_token"), keys, strict=True)),
        "endpoint_override": endpoint or profile.get("endpoint_url"),
        "scheme": "https" if given.get("use_ssl", True) else "http",
        "region": given.get("region_name"),
        "tls_ca_file_path": given.get("verify") or variable("AWS_CA_BUNDLE") or profile.get("ca_bundle"),
    }


def _s3_options() -> dict[str, Any]:
    if "apache_beam" not in sys.modules:  # then there is no pipeline, and no options
        return {}
    from beam_tensor.storage.beam_store import pipeline_options, s3_arguments

    return s3_arguments(pipeline_options())


def _with_aws_profile(keys: list[Any], context: object) -> tuple[dict[str, Any], list[Any]]:
    """Return the profile and the keys to use. pyarrow does not assume a profile's role, so botocore does."""
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        profile = (session := _aws_session(context)).get_scoped_config()
        if "role_arn" in profile and not keys[0]:
            keys = list(session.get_credentials().get_frozen_credentials()[:3])  # renewed before they expire
    except (BotoCoreError, ClientError) as error:
        raise TensorError(f"Cannot use the AWS profile: {error}. Mend it, or set AWS_PROFILE to another.") from error
    return profile, keys


@lru_cache(maxsize=1)
def _aws_session(context: object) -> Any:
    from botocore.session import Session

    return Session()
