"""Compares two OpenAPI documents by structure, so that components may be renamed or split."""

LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems")
UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems")


class Comparison:
    """What a request could hold must still be accepted, and what an answer held be given."""

    def __init__(self, old, new):
        self.old, self.new = old, new

    def breaks(self):
        for path, methods in self.old["paths"].items():
            for method, old in methods.items():
                where = f"{method.upper()} {path}"
                if new := self.new["paths"].get(path, {}).get(method):
                    yield from self._operation(old, new, where)
                else:
                    yield f"{where} is gone"

    def _operation(self, old, new, where):
        yield from self._schema(_parameters(old), _parameters(new), f"{where} parameters", True)
        before, after = old.get("requestBody", {}), new.get("requestBody", {})
        if after.get("required") and not before.get("required"):
            yield f"{where} now requires a body"
        yield from self._content(before, after, f"{where} body", True)
        for status, response in old["responses"].items():
            if status in new["responses"]:
                at = f"{where} {status}"
                yield from self._content(response, new["responses"][status], at, False)
            else:
                yield f"{where} {status} is gone"

    def _content(self, old, new, where, is_request):
        for media, before in old.get("content", {}).items():
            if (after := new.get("content", {}).get(media)) is None:
                yield f"{where} {media} is gone"
            else:
                schemas = before.get("schema", {}), after.get("schema", {})
                yield from self._schema(*schemas, where, is_request)

    def _schema(self, old, new, where, is_request):
        """Each of the old alternatives must be matched by a new one."""
        olds, news = list(_alternatives(old, self.old)), list(_alternatives(new, self.new))
        for before in olds:
            attempts = (list(self._shape(before, after, where, is_request)) for after in news)
            yield from min(attempts, key=len)
        types = {before.get("type") for before in olds}
        if not is_request and not types & {None, "null"} and {"type": "null"} in news:
            yield f"{where} can now be null"

    def _shape(self, old, new, where, is_request):
        types = old.get("type"), new.get("type")
        is_wider = is_request and (types[1] is None or types == ("integer", "number"))
        if types[0] != types[1] and not is_wider and (is_request or types[0]):
            yield f"{where} was {types[0]} and is {types[1]}"
        if "const" in new and new["const"] != old.get("const") and (is_request or "const" in old):
            yield f"{where} has lost {old.get('const', 'its free values')!r}"
        if is_request:
            yield from _narrowings(old, new, where)
        elif optional := set(old.get("required", [])) - set(new.get("required", [])):
            yield f"{where} may now lack {sorted(optional)}"
        for name, before in old.get("properties", {}).items():
            if name in new.get("properties", {}):
                after = new["properties"][name]
                yield from self._schema(before, after, f"{where}.{name}", is_request)
            else:
                yield f"{where}.{name} is gone"
        for inner in ("items", "additionalProperties"):
            if isinstance(old.get(inner), dict) and isinstance(new.get(inner), dict):
                yield from self._schema(old[inner], new[inner], f"{where}[]", is_request)


def _parameters(operation):
    named = {f"{p['in']} {p['name']}": p for p in operation.get("parameters", [])}
    return {
        "properties": {name: parameter["schema"] for name, parameter in named.items()},
        "required": [name for name, parameter in named.items() if parameter.get("required")],
    }


def _alternatives(schema, document):
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        yield from _alternatives(document["components"]["schemas"][name], document)
    elif choices := schema.get("anyOf") or schema.get("oneOf"):
        for choice in choices:
            yield from _alternatives(choice, document)
    elif "enum" in schema:
        yield from ({"type": schema.get("type"), "const": value} for value in schema["enum"])
    else:
        yield schema


def _narrowings(old, new, where):
    if required := set(new.get("required", [])) - set(old.get("required", [])):
        yield f"{where} now requires {sorted(required)}"
    if "const" in old:
        return
    for bounds, sign in ((LOWER_BOUNDS, 1), (UPPER_BOUNDS, -1)):
        for bound in bounds:
            if bound in new and (bound not in old or sign * new[bound] > sign * old[bound]):
                yield f"{where} has a narrower {bound}"
