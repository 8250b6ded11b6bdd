"""The web application: its addresses, what every page is given, and how errors are shown."""

import gzip
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

from flask import Flask, Response, abort, g, redirect, render_template, request, url_for
from kafka.errors import AuthorizationError, KafkaError
from werkzeug.exceptions import HTTPException

from hccp_bus.desk.messages import SpotCheck
from hccp_bus.errors import BusError
from hccp_console import fleet, words
from hccp_console.access import Access, guard
from hccp_console.assets import plotly_script
from hccp_console.plant import Plant, now
from hccp_console.views.acting import acting
from hccp_console.views.pages import pages
from hccp_console.views.trends import trends
from hccp_engine.errors import InputError

_MOST_FORM_BYTES = 64 * 1024
# Pages say how long ago things were, so they change with the clock too.
_AGEING_MS = 5_000


def create_app(plants: Sequence[Plant], access: Access) -> Flask:
    # No prefix has a tilde, so none can take these addresses.
    app = Flask(__name__, static_url_path="/~static")
    app.config["MAX_CONTENT_LENGTH"] = _MOST_FORM_BYTES
    words.teach(app.jinja_env)
    guard(app, access)
    by_name = {plant.name: plant for plant in plants}
    for blueprint in (pages, acting, trends):
        app.register_blueprint(blueprint, url_prefix="/<prefix>")

    @app.url_value_preprocessor
    def take_prefix(_: str | None, values: dict[str, Any] | None) -> None:
        g.prefix = values.pop("prefix", None) if values else None

    @app.url_defaults
    def add_prefix(endpoint: str, values: dict[str, Any]) -> None:
        if "." in endpoint:
            values.setdefault("prefix", g.prefix)

    @app.before_request
    def find_plant() -> Response | None:
        if g.prefix is not None:
            g.plant = by_name.get(g.prefix) or abort(404, "The console doesn't follow this prefix.")
            g.board = g.plant.board
        states = [f"{each.board.version}{'!' * bool(each.trouble)}" for each in plants]
        g.version = "-".join([*states, str(now() // _AGEING_MS)])
        return Response(status=204) if request.headers.get("X-Hccp") == g.version else None

    @app.context_processor
    def give() -> dict[str, Any]:
        plant: Plant | None = g.get("plant")
        given = {"plants": plants, "plant": plant, "person": g.get("person"), "access": access, "now": now()}
        given["chart_script"] = url_for("plotly", v=version("plotly"))
        if plant:
            model = g.board.model
            given |= {
                "model": model,
                "about": model.descriptions if model else {},
                "new_incidents": sum(each.state == "new" for each in list(g.board.open.values())),
                "waiting_checks": sum(each.state == "asked" for each in g.board.all(SpotCheck)),
            }
        return given

    @app.get("/", endpoint="plants")
    def overview() -> Any:
        if len(plants) == 1:
            return redirect(url_for("pages.fleet", prefix=plants[0].name))
        counted = [(plant, fleet.tally(fleet.rows(plant.board, now()))) for plant in plants]
        counted.sort(key=lambda pair: (not pair[0].trouble, -pair[1]["new"], -pair[1]["acknowledged"]))
        return render_template("plants.html", counted=counted, groups=fleet.GROUPS)

    @app.get("/healthz")
    def healthz() -> str:
        return "ok\n"

    @app.get("/~plotly.js")
    def plotly() -> Response:
        headers = {"Content-Encoding": "gzip", "Cache-Control": "max-age=31536000, immutable"}
        return Response(_packed_plotly(), mimetype="text/javascript", headers=headers)

    for kind in (HTTPException, InputError, KafkaError):
        app.register_error_handler(kind, _explain)
    return app


@cache
def _packed_plotly() -> bytes:
    return gzip.compress(plotly_script().read_bytes(), 5)


def _explain(error: Exception) -> Any:
    if isinstance(error, HTTPException):
        status, title, text = error.code or 500, error.name, error.description
    elif isinstance(error, AuthorizationError):
        status, title, text = 503, "Kafka refused", "Kafka refuses the console's user; check its ACLs."
    elif isinstance(error, KafkaError):
        status, title, text = 503, "Kafka is away", "Kafka did not answer. Look before you try again."
    else:
        status, title, text = 503 if isinstance(error, BusError) else 400, "Not done", str(error)
    if request.headers.get("Accept") == "application/json":
        return {"message": text}, status
    return render_template("message.html", title=title, text=text), status
