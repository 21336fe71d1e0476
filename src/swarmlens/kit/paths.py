"""Working out from a game's code, without playing it, which paths it can read.

A trial's condition must be known before the trial is played, and Polars and SQLite open files where Python cannot see
it. So each call that reads, such as `open` or `read_csv`, is traced back to the text that its path is made of.
"""

import ast
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

UNKNOWN = "\x01"
"""Stands for a part of a path that is known only during play."""
SETTING = "\x02"
"""Stands on both sides of the name of a setting whose value is part of a path."""

_READER = re.compile(
    r"(\w+_)?(open|read|scan|load)(_\w+)?|connect|loadtxt|loadmat|genfromtxt|from_?(file|pretrained)|memmap|imread"
    r"|\w*(File|Loader)|parse|input|listdir|scandir|walk|iterdir|[ir]?glob"
)
_WRITING_MODE = re.compile(r"[bt]?[wax][bt+]*")
_JOINING = {"Path", "PurePath", "join", "joinpath"}
_KEEPING = {
    *("str", "fspath", "as_posix", "resolve", "absolute", "abspath", "realpath", "normpath", "expanduser"),
    *("sorted", "list", "tuple", "set", "enumerate", "zip", "next", "items", "values", "iglob"),
}
_MOST_SPELLINGS = 1_000

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def paths_read(sources: Mapping[Path, ast.Module], settings: Collection[str]) -> set[str]:
    """Return the paths that the code can read, as glob patterns that may hold `UNKNOWN` and `SETTING`."""
    return _Tracer(sources, settings).paths_read()


def only_writes_sql(sources: Mapping[Path, ast.Module]) -> bool:
    """Return whether a database that the code connects to is its log, and not its data."""
    nodes = (node for tree in sources.values() for node in ast.walk(tree))
    texts = (node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    verbs = {verb for text in texts for verb in re.findall(r"^\s*(select|with|insert)\b", text.lower())}
    return verbs == {"insert"}


class _Tracer:
    """Follows names to every value that they are given anywhere, so it finds too many paths rather than too few."""

    def __init__(self, sources: Mapping[Path, ast.Module], settings: Collection[str]) -> None:
        self._settings, self._logs_sql = settings, only_writes_sql(sources)
        self._files = {node: file for file, tree in sources.items() for node in ast.walk(tree)}
        self._functions = [node for node in self._files if isinstance(node, _Function)]
        # The functions around each node, from the innermost out.
        self._scopes: dict[ast.AST, list[ast.AST | None]] = defaultdict(lambda: [None])
        for function in self._functions:
            for node in ast.walk(function):
                self._scopes[node].insert(0, function)
        self._values: dict[tuple[ast.AST | None, str], list[ast.expr]] = defaultdict(list)
        self._traced: dict[ast.expr, set[str]] = {}
        for node in self._files:
            self._bind(node)

    def paths_read(self) -> set[str]:
        found: set[str] = set()
        own = {function.name for function in self._functions}
        for call in self._files:
            if not isinstance(call, ast.Call) or not _READER.fullmatch(name := _name(call)):
                continue
            if (name in own and isinstance(call.func, ast.Name)) or _writes(call):
                continue
            if name == "connect" and self._logs_sql:
                continue
            if name in ("glob", "rglob", "iterdir"):
                found |= self._spellings(call)
            else:
                found |= self._any([*_receiver(call), *call.args[:1], *(k.value for k in call.keywords)])
        return found

    def _bind(self, node: ast.AST) -> None:
        match node:
            case ast.Assign(targets=targets, value=value):
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign(target=target, value=ast.expr() as value) | ast.NamedExpr(target=target, value=value):
                self._assign(target, value)
            case ast.For(target=target, iter=value) | ast.comprehension(target=target, iter=value):
                self._assign(target, value)
            case ast.AugAssign(target=target):
                self._assign(target, ast.Constant(UNKNOWN))
            case ast.Return(value=ast.expr() as value):
                self._values[self._scopes[node][0], "return"].append(value)
            case ast.arguments():
                positional = [*node.posonlyargs, *node.args]
                defaults = [
                    *zip(positional[::-1], node.defaults[::-1], strict=False),
                    *zip(node.kwonlyargs, node.kw_defaults, strict=True),
                ]
                for parameter, default in defaults:
                    if default:
                        self._values[self._scopes[node][0], parameter.arg].append(default)
            case ast.Call():
                for function in self._called(node):
                    names = [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]
                    positions = zip([name for name in names if name not in ("self", "cls")], node.args, strict=False)
                    for name, value in (*positions, *((k.arg or "", k.value) for k in node.keywords)):
                        self._values[function, name].append(value)

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        match target:
            case ast.Name(id=name):
                self._values[self._scopes[target][0], name].append(value)
            case ast.Attribute(attr=name):
                self._values[None, name].append(value)
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                for part in parts:
                    self._assign(part, value)

    def _called(self, call: ast.Call) -> list[_Function]:
        return [function for function in self._functions if function.name == _name(call)]

    def _any(self, nodes: Iterable[ast.expr]) -> set[str]:
        return {spelling for node in nodes for spelling in self._spellings(node)} or {UNKNOWN}

    def _spellings(self, node: ast.expr) -> set[str]:
        """Return each text that an expression can be, or that it can hold if it is a collection."""
        if node not in self._traced:
            self._traced[node] = {UNKNOWN}  # For a value that is made from itself.
            self._traced[node] = self._trace(node)
        return self._traced[node]

    def _trace(self, node: ast.expr) -> set[str]:
        match node:
            case ast.Constant(value=None):
                return set()
            case ast.Constant(value=str(text)):
                return {text}
            case ast.Name(id="__file__"):
                return {str(self._files[node])}
            case ast.Name(id=name):
                bound = (self._values[scope, name] for scope in self._scopes[node] if (scope, name) in self._values)
                return self._any(next(bound, []))
            case ast.Attribute(attr=name) if name in self._settings:
                return {f"{SETTING}{name}{SETTING}"}
            case ast.Attribute(value=path, attr="parent"):
                return _parents(self._spellings(path), 1)
            case ast.Subscript(value=ast.Attribute(value=path, attr="parents"), slice=ast.Constant(value=int(up))):
                return _parents(self._spellings(path), up + 1)
            case ast.Subscript(value=ast.Attribute(attr="environ"), slice=name):
                return {os.environ.get(variable, UNKNOWN) for variable in self._spellings(name)}
            case ast.Attribute(attr=name):
                return self._any(self._values.get((None, name), []))
            case ast.FormattedValue(value=inner, format_spec=None) | ast.Subscript(value=inner):
                return self._spellings(inner)
            case ast.ListComp(elt=inner) | ast.GeneratorExp(elt=inner) | ast.DictComp(value=inner):
                return self._spellings(inner)
            case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Set(elts=parts) | ast.BoolOp(values=parts):
                return self._any(parts)
            case ast.Dict():
                return self._any([*filter(None, node.keys), *node.values])
            case ast.IfExp():
                return self._any([node.body, node.orelse])
            case ast.JoinedStr(values=parts):
                return {"".join(texts) for texts in self._combinations(parts)}
            case ast.BinOp(op=ast.Add()):
                joined = {"".join(texts) for texts in self._combinations([node.left, node.right])}
                lists = isinstance(node.left, ast.List) or isinstance(node.right, ast.List)
                return self._any([node.left, node.right]) if lists else joined
            case ast.BinOp(op=ast.Div()):
                return self._joined([node.left, node.right])
            case ast.BinOp(op=ast.Mod()):
                return {re.sub(r"%[-0-9.]*[a-z]", UNKNOWN, text) for text in self._spellings(node.left)}
            case ast.Call():
                return self._trace_call(node)
        return {UNKNOWN}

    def _trace_call(self, call: ast.Call) -> set[str]:
        name, receiver = _name(call), _receiver(call)
        if functions := self._called(call):
            return self._any(value for function in functions for value in self._values.get((function, "return"), []))
        if name == "getenv" or ast.unparse(call.func).endswith("environ.get"):
            return {os.environ.get(variable, UNKNOWN) for variable in self._any(call.args[:1])} | self._any(
                call.args[1:]
            )
        # In `os.path.abspath(path)` the path is the argument, and in `path.resolve()` it is the receiver.
        subjects = call.args or receiver
        if name in _KEEPING or (name == "glob" and ast.unparse(call.func) in ("glob", "glob.glob")):
            return self._any(subjects)
        if name in ("joinpath", "glob"):
            return self._joined([*receiver, *call.args])
        if name in _JOINING:
            return self._joined(call.args)
        match name:
            case "rglob":
                return self._joined([*receiver, ast.Constant("**"), *call.args])
            case "iterdir" | "scandir":
                return self._joined([*subjects, ast.Constant(UNKNOWN)])
            case "dirname":
                return _parents(self._any(subjects), 1)
            case "with_name":
                return self._joined([*(ast.Attribute(path, "parent") for path in receiver), *call.args])
            case "with_suffix":
                pairs = self._combinations([*receiver, *call.args])
                return {texts[0].removesuffix(Path(texts[0]).suffix) + texts[-1] for texts in pairs}
            case "format":
                return {re.sub(r"\{[^{}]*\}", UNKNOWN, text) for text in self._any(receiver)}
            case "home":
                return {"~"}
            case "cwd" | "getcwd":
                return {"."}
        return {UNKNOWN}

    def _joined(self, parts: Iterable[ast.expr]) -> set[str]:
        return {str(Path(*texts)) for texts in self._combinations(parts)}

    def _combinations(self, parts: Iterable[ast.expr]) -> Iterator[tuple[str, ...]]:
        choices, count = [], 1
        for part in parts:
            spellings = self._any([part])
            if count * len(spellings) > _MOST_SPELLINGS:
                spellings = {UNKNOWN}
            choices.append(spellings)
            count *= len(spellings)
        return itertools.product(*choices)


def _name(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _receiver(call: ast.Call) -> list[ast.expr]:
    return [call.func.value] if isinstance(call.func, ast.Attribute) else []


def _writes(call: ast.Call) -> bool:
    given = [*call.args, *(keyword.value for keyword in call.keywords if keyword.arg == "mode")]
    return any(isinstance(node, ast.Constant) and _WRITING_MODE.fullmatch(str(node.value)) for node in given)


def _parents(paths: Iterable[str], levels: int) -> set[str]:
    """Go up from each path. Above a path that a setting or play supplies, nothing is known."""
    above = set()
    for path in paths:
        parents = Path(path).parents
        known = levels <= len(parents) and not path.startswith((UNKNOWN, SETTING))
        above.add(str(parents[levels - 1]) if known else UNKNOWN)
    return above
