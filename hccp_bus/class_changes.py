"""The one message on the labels topic that is not a label."""

from msgspec import Struct, field

from hccp_bus.messages import Name


class ClassChange(Struct, frozen=True):
    """Every label of a class becomes another's, whether that is new or known. Null retracts them all."""

    name: Name = field(name="class")
    becomes: Name | None = field()
