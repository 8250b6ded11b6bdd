"""Forms become actions and labels. The answer is the receipt, in words."""

from typing import Any

import msgspec
from flask import Blueprint, abort, g, request

from hccp_bus.desk.messages import Action
from hccp_bus.messages import Label
from hccp_console.plant import now
from hccp_engine.names import check_class_name
from hccp_engine.times import parse_duration
from producers.receipts import new_id

acting = Blueprint("acting", __name__)

_DONE = {
    "acknowledge": "Acknowledged.",
    "assign": "Assigned.",
    "comment": "Comment added.",
    "shelve": "Shelved.",
    "unshelve": "Unshelved.",
    "close": "Closed.",
    "reopen": "Reopened.",
    "confirm": "Confirmed. The model learns from it.",
    "dismiss": "Dismissed.",
    "plan": "Maintenance planned.",
    "cancel": "Maintenance cancelled.",
    "answer": "Thank you.",
    "undo": "The label is undone.",
}


def _fields() -> dict[str, Any]:
    fields: dict[str, Any] = {name: value for name, value in request.form.items() if value.strip()}
    if new := fields.pop("new_label", "").strip():
        check_class_name(new)
        fields |= {"label": new, "new_class": True}
    return fields | {"id": new_id(), "author": g.person.name}


def _submit(kind: type[Action | Label], fields: dict[str, Any]) -> Any:
    try:
        message = msgspec.convert(fields, kind, strict=False)
    except msgspec.ValidationError as error:
        abort(400, f"The form is not filled in rightly: {error}.")
    receipt = g.plant.submit(message)
    if receipt is None:
        abort(504, "Sent, but no member has answered. It will be carried out when one does.")
    if not receipt.accepted:
        abort(409, f"Not done: {receipt.reason}.")
    return message


@acting.post("/act")
def act() -> dict[str, Any]:
    fields = _fields()
    if lasting := fields.pop("for", None):
        fields.setdefault("until", now() + parse_duration(lasting))
    action = _submit(Action, fields)
    reply: dict[str, Any] = {"message": _DONE[action.action]}
    if action.action == "confirm" or action.teach or (action.action == "answer" and action.label):
        reply["undo"] = {"action": "undo", "target": action.id}
    elif action.action in ("close", "dismiss") and request.form.get("open"):
        reply["undo"] = {"action": "reopen", "target": action.target}
    return reply


@acting.post("/label")
def label() -> dict[str, Any]:
    fields = _fields()
    if "label" not in fields and not fields.get("retract"):
        abort(400, "Choose a class.")
    sent = _submit(Label, fields | ({"label": None, "new_class": False} if fields.get("retract") else {}))
    message = f"Labelled as {sent.label}." if sent.label else "The stretch has no label now."
    return {"message": message, "undo": {"action": "undo", "target": sent.id}}
