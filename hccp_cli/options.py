"""Options that several commands share."""

import functools
import inspect
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from hccp_bus.settings import Format, Mechanism, Settings
from hccp_engine.errors import InputError


@dataclass(frozen=True)
class Options:
    """Marks a command's parameter as a group of options: `Annotated[T, Options(build)]`.

    The parameters of `build` become options of the command, which is handed what `build` returns.
    """

    build: Callable[..., Any]


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """The command as typer must see it, with each group replaced by its options."""
    parameters: list[inspect.Parameter] = []
    groups = {}
    for parameter in inspect.signature(command, eval_str=True).parameters.values():
        match getattr(parameter.annotation, "__metadata__", ()):
            case (Options(build),):
                options = inspect.signature(build, eval_str=True).parameters
                groups[parameter.name] = build, options
                parameters += options.values()
            case _:
                parameters.append(parameter)

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, (build, options) in groups.items():
            values[name] = build(**{option: values.pop(option) for option in options})
        command(**values)

    signature = inspect.Signature([p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in parameters])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _kafka(*names: str, help: str, **details: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Kafka", **details)


def _secret(variable: str, file: Path | None) -> str | None:
    """Secrets are never options, because other users of a machine can read a command line."""
    return file.read_text().rstrip("\r\n") if file else os.environ.get(variable) or None


def _settings(
    bootstrap_servers: Annotated[
        str, _kafka(metavar="HOST:PORT", help="Brokers, joined by commas.")
    ] = Settings.bootstrap_servers,
    prefix: Annotated[str, _kafka(help="The start of every topic's name.")] = Settings.prefix,
    format: Annotated[Format, _kafka(help="How messages are encoded.")] = Settings.format,
    tls: Annotated[
        bool | None, _kafka("--tls/--no-tls", help="Encrypt. On by itself with a certificate or a sign-in.")
    ] = None,
    tls_ca: Annotated[
        Path | None, _kafka(help="Authorities to trust (PEM), in place of the system's.")
    ] = None,
    tls_cert: Annotated[Path | None, _kafka(help="This client's certificate (PEM), for mutual TLS.")] = None,
    tls_key: Annotated[Path | None, _kafka(help="The certificate's key (PEM).")] = None,
    tls_key_password_file: Annotated[
        Path | None, _kafka(help="A file with the key's password. Or set HCCP_TLS_KEY_PASSWORD.")
    ] = None,
    sasl_mechanism: Annotated[
        Mechanism,
        _kafka(metavar="NAME", help="SCRAM-SHA-512, SCRAM-SHA-256, PLAIN, OAUTHBEARER or AWS_MSK_IAM."),
    ] = Settings.sasl_mechanism,
    sasl_username: Annotated[str | None, _kafka(help="Sign in as this user, or OAuth client.")] = None,
    sasl_password_file: Annotated[
        Path | None, _kafka(help="A file with the user's password. Or set HCCP_SASL_PASSWORD.")
    ] = None,
    oauth_token_url: Annotated[
        str | None, _kafka(metavar="URL", help="Sign in with a token from this OAuth server.")
    ] = None,
    oauth_token_file: Annotated[Path | None, _kafka(help="Or with the token in this file.")] = None,
    oauth_scope: Annotated[str | None, _kafka(help="The scope to ask the OAuth server for.")] = None,
    oauth_ca: Annotated[Path | None, _kafka(help="The OAuth server's authority (PEM).")] = None,
    oauth_extension: Annotated[
        list[str] | None, _kafka(metavar="NAME=VALUE", help="Sent to the broker with the token. Repeatable.")
    ] = None,
) -> Settings:
    return Settings(
        bootstrap_servers=bootstrap_servers,
        prefix=prefix,
        format=format,
        tls=tls,
        tls_ca=tls_ca,
        tls_cert=tls_cert,
        tls_key=tls_key,
        tls_key_password=_secret("HCCP_TLS_KEY_PASSWORD", tls_key_password_file),
        sasl_mechanism=sasl_mechanism,
        sasl_username=sasl_username,
        sasl_password=_secret("HCCP_SASL_PASSWORD", sasl_password_file),
        oauth_token_url=oauth_token_url,
        oauth_token_file=oauth_token_file,
        oauth_scope=oauth_scope,
        oauth_ca=oauth_ca,
        oauth_extensions=tuple(oauth_extension or ()),
    )


def _check_epsilon(epsilon: float) -> float:
    if not 0 < epsilon < 1:
        raise InputError(f"--epsilon is an error rate between 0 and 1, such as 0.05, not {epsilon}")
    return epsilon


Bus = Annotated[Settings, Options(_settings)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON on standard output.")]
Epsilon = Annotated[
    float, typer.Option(callback=_check_epsilon, help="The share of sets that may miss the true class.")
]
GuaranteeName = Annotated[
    Literal["per-class", "overall"], typer.Option(help="Whether ε holds for each class or over all samples.")
]
LabelDelayText = Annotated[
    str,
    typer.Option(
        "--label-delay",
        metavar="N|end|never",
        help="A label arrives once N more samples of its source are scored, after its last, or never.",
    ),
]
