"""A chat template in Jinja's sandbox, as transformers runs it, that also tells which message wrote which text.

Marks are added to the template's syntax tree, wherever a loop moves on to a message. They go only where the output is
final, so no filter or test of the template can see one.
"""

import datetime
import json
from collections.abc import Iterator
from typing import Any, ClassVar, NoReturn

import jinja2
from jinja2 import nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from tokenize_pipeline.corpus.conversations import Malformed, Untrained
from tokenize_pipeline.errors import BadData

# Who wrote a stretch of the text.
ASSISTANT, UNTRAINED, USER, TOOL, SYSTEM = "acuts"
OUTSIDE = "o"  # No message.
NESTED = "n"  # Another message, inside the assistant's turn: Gemma 4 puts tools' results there.
RESUMED = "r"  # The assistant, after that.
Stretch = tuple[str, str]

# A lone surrogate, which no valid text holds. It is followed by the loop's depth, and by a writer or one of these.
_MARK = "\ud800"
_LOOP_ENDS, _GENERATION_STARTS, _GENERATION_ENDS = "]<>"
_WRITERS = {"assistant": ASSISTANT, "model": ASSISTANT, "user": USER, "system": SYSTEM, "developer": SYSTEM}
_CAPTURING = (nodes.Macro, nodes.AssignBlock, nodes.CallBlock, nodes.FilterBlock)
_DICT_ATTRIBUTES = frozenset(dir(Untrained))
_LOOP_VALUES = frozenset(("first", "last", "index", "index0", "previtem", "nextitem"))
_TEXT_METHODS = frozenset(("startswith", "endswith", "strip", "lstrip", "rstrip", "split", "replace"))


class Template:
    def __init__(self, source: str, variables: dict[str, Any], date: datetime.date) -> None:
        self.source = source
        self.dates: dict[str, str] = {}  # What the template was told, for each format that it asked for.
        sandbox = _Sandbox(trim_blocks=True, lstrip_blocks=True, extensions=[_Generation, loopcontrols])
        sandbox.filters |= {"tojson": _to_json, "writer_mark": _writer_mark, "inner_writer_mark": _inner_writer_mark}
        try:
            tree = sandbox.parse(source)
            texts = [node.data for node in tree.find_all(nodes.TemplateData)]
            self.literals = "\0".join(texts + [str(node.value) for node in tree.find_all(nodes.Const)])
            self.has_generation_marks = any(tree.find_all(nodes.Scope))
            tree.body = list(_marked(tree.body, 0))
            tree.set_lineno(1).set_environment(sandbox)
            self._compiled = sandbox.from_string(tree)
        except jinja2.TemplateSyntaxError as error:
            raise BadData(
                f"The chat template is not valid Jinja, at line {error.lineno}: {error.message} "
                "Mend it, or name another in `chat.template`."
            ) from None
        self._variables = {
            **sandbox.globals,
            "raise_exception": _raise,
            "strftime_now": lambda form: self.dates.setdefault(form, date.strftime(form)),
            "documents": None,
            "add_generation_prompt": False,
            **variables,
        }

    def render(self, messages: list[Any], tools: Any, more: dict[str, Any] | None = None) -> list[str]:
        """The text, cut at each mark. Give it to `plain`, `by_writer` or `by_generation`."""
        variables = {**self._variables, **(more or {}), "messages": messages, "tools": tools}
        context = Context(self._compiled.environment, variables, None, self._compiled.blocks)
        try:
            return "".join(self._compiled.root_render_func(context)).split(_MARK)
        except Exception as error:  # A template can fail in any way that Python can.
            raise Malformed(f"the chat template refuses it: {str(error).rstrip('.')[:300]}") from None


def plain(rendered: list[str]) -> str:
    return rendered[0] + "".join([piece[2:] for piece in rendered[1:]])


def by_writer(rendered: list[str]) -> list[Stretch]:
    """One stretch for each turn of a loop over the messages, and for what lies between loops."""
    stretches = [(OUTSIDE, rendered[0])]
    outer = inner = ""  # The depths of the loop over the messages, and of one inside the assistant's turn.
    for piece in rendered[1:]:
        depth, kind, text = piece[0], piece[1], piece[2:]
        if kind == _LOOP_ENDS:
            if depth == outer:
                outer = inner = ""
                stretches.append((OUTSIDE, text))
                continue
            if depth == inner:
                inner = ""
                stretches.append((RESUMED, text))
                continue
        elif kind not in (_GENERATION_STARTS, _GENERATION_ENDS):
            if not outer or depth == outer:
                outer, inner = depth, ""
                stretches.append((kind, text))
                continue
            if kind != ASSISTANT and stretches[-1][0] in (ASSISTANT, RESUMED):
                inner = depth
                stretches.append((NESTED, text))
                continue
        stretches[-1] = stretches[-1][0], stretches[-1][1] + text
    return stretches


def by_generation(rendered: list[str]) -> list[str]:
    """Untrained and trained text in turn, as the template's own `{% generation %}` marks have it."""
    pieces, is_inside, outer, writer = [rendered[0]], False, "", OUTSIDE
    for piece in rendered[1:]:
        depth, kind = piece[0], piece[1]
        if kind in (_GENERATION_STARTS, _GENERATION_ENDS):
            is_inside = kind == _GENERATION_STARTS
        elif kind == _LOOP_ENDS:
            outer = "" if depth == outer else outer
        elif not outer or depth == outer:
            outer, writer = depth, kind
        if (is_inside and writer != UNTRAINED) == (len(pieces) % 2 == 1):
            pieces.append("")
        pieces[-1] += piece[2:]
    return pieces


def _marked(body: list[nodes.Node], depth: int) -> Iterator[nodes.Node]:
    def mark(kind: str) -> nodes.Output:
        return nodes.Output([nodes.Const(f"{_MARK}{depth:x}{kind}")])

    for node in body:
        if isinstance(node, _CAPTURING):
            yield node
            continue
        writes = isinstance(node, nodes.For) and not node.recursive and any(node.find_all(nodes.Output))
        for name in ("body", "elif_", "else_"):
            if name in node.fields:
                setattr(node, name, list(_marked(getattr(node, name), depth + isinstance(node, nodes.For))))
        if isinstance(node, nodes.For) and writes:
            start, marker = nodes.Const(f"{_MARK}{depth:x}"), "inner_writer_mark" if depth else "writer_mark"
            node.body.insert(0, nodes.Output([nodes.Filter(start, marker, _subjects(node), [], None, None)]))
            yield from (node, mark(_LOOP_ENDS))
        elif isinstance(node, nodes.Scope):
            yield from (mark(_GENERATION_STARTS), node, mark(_GENERATION_ENDS))
        else:
            yield node


def _subjects(loop: nodes.For) -> list[nodes.Expr]:
    """What may be the message that a turn of the loop is about: its variable, or the item at that position."""
    names = [node.name for node in (loop.target, *loop.target.find_all(nodes.Name)) if isinstance(node, nodes.Name)]
    subjects: list[nodes.Expr] = [nodes.Name(name, "load") for name in names]
    for item in loop.find_all(nodes.Getitem):
        if isinstance(item.node, nodes.Name) and "messages" in item.node.name and item.arg in subjects:
            return [*subjects, nodes.Getitem(nodes.Name(item.node.name, "load"), item.arg, "load")]
    return subjects


@jinja2.pass_context
def _inner_writer_mark(context: Context, start: str, *subjects: Any) -> str:
    """An inner loop may be over a call's arguments, which can have a `role` too."""
    candidates = [one for one in subjects if isinstance(one, dict) and "role" in one]
    return _writer_mark(start, *(one for one in candidates if any(one is other for other in context["messages"])))


def _writer_mark(start: str, *subjects: Any) -> str:
    for subject in subjects:
        if isinstance(subject, dict) and isinstance(role := subject.get("role"), str):
            return start + (UNTRAINED if type(subject) is Untrained else _WRITERS.get(role, TOOL))
    return ""


class _Generation(Extension):
    tags: ClassVar[set[str]] = {"generation"}  # type: ignore[misc]

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        return nodes.Scope(parser.parse_statements(("name:endgeneration",), drop_needle=True), lineno=line)


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """The sandbox's checks are most of a rendering's time. These few look-ups always pass them."""
        kind = type(obj)
        if kind is dict and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute] if attribute in obj else self.undefined(obj=obj, name=attribute)
        if (kind is LoopContext and attribute in _LOOP_VALUES) or (kind is str and attribute in _TEXT_METHODS):
            return getattr(obj, attribute)
        if kind is Namespace and attribute[0] != "_" and type(value := getattr(obj, attribute, None)) in (bool, int):
            return value
        return super().getattr(obj, attribute)


def _to_json(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    """Jinja's own escapes HTML and sorts the keys."""
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


def _raise(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
