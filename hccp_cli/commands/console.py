"""`hccp console`."""

import inspect
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any, get_args

import typer

from consumers.desk.options import DEFAULT_CONSOLE_PORT
from hccp_bus.settings import Settings
from hccp_cli.control_room import author_name
from hccp_cli.options import Bus, Options
from hccp_cli.signals import interrupt_on_sigterm
from hccp_cli.table_options import TableOptions, load_table

PANEL = "Control room"


def _names(given: list[str] | None) -> tuple[str, ...]:
    return tuple(
        dict.fromkeys(name.strip() for each in given or () for name in each.split(",") if name.strip())
    )


def _several_prefixes(one: Callable[..., Settings]) -> Callable[..., list[Settings]]:
    """The options of every Kafka command, but for a `--prefix` that may be repeated."""

    def build(prefix: list[str] | None, **others: Any) -> list[Settings]:
        return [one(prefix=name, **others) for name in _names(prefix) or [Settings.prefix]]

    meaning = f"The start of a plant's topics' names; by default {Settings.prefix}. Repeat it for several."
    annotation = Annotated[list[str] | None, typer.Option(help=meaning, rich_help_panel="Kafka")]
    parameters = [
        each.replace(annotation=annotation, default=None) if each.name == "prefix" else each
        for each in inspect.signature(one, eval_str=True).parameters.values()
    ]
    build.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return build


def _sign_in(*names: str, help: str, **details: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Sign-in", **details)


def console(
    buses: Annotated[list[Settings], Options(_several_prefixes(get_args(Bus)[1].build))],
    table_options: TableOptions,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, help="0 for any free one.")] = DEFAULT_CONSOLE_PORT,
    url: Annotated[str | None, typer.Option(help="The address that people open, if it is another.")] = None,
    history: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="The files that the model was trained on, to show their episodes."),
    ] = None,
    oidc_issuer: Annotated[
        str | None, _sign_in(metavar="URL", help="Sign in by OIDC. Set HCCP_OIDC_CLIENT_SECRET too.")
    ] = None,
    oidc_client_id: Annotated[str | None, _sign_in(metavar="ID", help="The console's, there.")] = None,
    oidc_scope: Annotated[str, _sign_in(help="What to ask the provider for.")] = "openid email profile",
    groups_claim: Annotated[str, _sign_in(help="The claim of the ID token that has the groups.")] = "groups",
    trusted_proxy: Annotated[
        list[str] | None, _sign_in(metavar="NETWORK", help="Believe who this proxy says has signed in.")
    ] = None,
    user_header: Annotated[str, _sign_in(help="Where the proxy puts the user.")] = "X-Forwarded-User",
    groups_header: Annotated[str, _sign_in(help="Where it puts the groups.")] = "X-Forwarded-Groups",
    operators: Annotated[
        list[str] | None, _sign_in(metavar="WHO", help="Who may act: a group, user:NAME, or a star for all.")
    ] = None,
    viewers: Annotated[
        list[str] | None, _sign_in(metavar="WHO", help="Who else may look. Behind a proxy, by default all.")
    ] = None,
    published_on_loopback: Annotated[
        bool,
        _sign_in(
            "--published-on-loopback",
            help="Go without sign-in in a container whose port is published on 127.0.0.1 only.",
        ),
    ] = False,
) -> None:
    """Serve the control room's web pages: the fleet, incidents, trends, labels and the model's health."""
    from consumers.ops import logs
    from hccp_console.access import Access
    from hccp_console.plant import Plant
    from hccp_console.server import listening

    access = Access(
        local_user=author_name(None),
        host=host,
        url=url,
        published_on_loopback=published_on_loopback,
        oidc_issuer=oidc_issuer,
        oidc_client_id=oidc_client_id,
        oidc_client_secret=os.environ.get("HCCP_OIDC_CLIENT_SECRET"),
        oidc_scope=oidc_scope,
        groups_claim=groups_claim,
        session_secret=os.environ.get("HCCP_SESSION_SECRET") or None,
        trusted_proxies=_names(trusted_proxy),
        user_header=user_header,
        groups_header=groups_header,
        operators=_names(operators),
        viewers=_names(viewers),
    )
    logs.configure(as_json=not sys.stderr.isatty(), verbose=False)
    archive = load_table(history, table_options, training=True) if history else None
    interrupt_on_sigterm()
    with listening([Plant(bus, archive) for bus in buses], access, port) as (server, address):
        print(f"The console is at {address}", flush=True)
        server.run()
