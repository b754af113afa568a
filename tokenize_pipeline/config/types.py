"""Value types that several settings share."""

import codecs
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, TypeAdapter

from tokenize_pipeline.names import check_name


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, hide_input_in_errors=True)

    def refuse_unused(self, names: list[str], why: str, prefix: str = "") -> None:
        """A setting that would have no effect is a misunderstanding, so it is an error."""
        for name in names:
            if getattr(self, name) != type(self).model_fields[name].get_default(call_default_factory=True):
                raise ValueError(f"`{prefix}{name}` has no effect {why}. Remove it.")


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(
            f"There is no text encoding called {name!r}. Use a name such as utf-8, cp1252 or utf-16."
        ) from None
    return codecs.lookup(name).name.removesuffix("-sig")


def _shard_size(value: Any) -> int | str:
    """Rows stay a number; bytes become one spelling, so that 1GB and 1000MB have the same key."""
    if isinstance(value, str) and value.rstrip().lower().endswith("b"):
        return f"{TypeAdapter(Size).validate_python(value)}B"
    if str(value).isdecimal() and int(value) > 0:
        return int(value)
    raise ValueError("Give either bytes with a unit, such as 1GB, or a whole number of rows, such as 100000.")


def _refuse(kind: type, message: str) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if isinstance(value, kind):
            raise ValueError(message)
        return value

    return check


# A float is refused because 2.048 and 32.000 are thousands to half of the world.
_whole = BeforeValidator(_refuse(float, "Write a whole number, with no point or separator."))
Count = Annotated[int, Field(gt=0, lt=2**31), _whole]
NonNegative = Annotated[int, Field(ge=0), _whole]
Size = Annotated[ByteSize, Field(gt=0), _whole]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Text = Annotated[str, Field(min_length=1)]
Name = Annotated[str, AfterValidator(check_name)]
Encoding = Annotated[str, AfterValidator(_encoding)]
ShardSize = Annotated[int | str, BeforeValidator(_shard_size)]
# One value stands for a list of one.
AsList = BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)
