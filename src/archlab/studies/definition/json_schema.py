"""The JSON Schema of a study file, for editors. It has the short forms that `reading` spells out."""

from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from archlab import nets
from archlab.search_space.candidates import TRAINER
from archlab.search_space.domains import RangeSpec
from archlab.studies.definition.spec import StudySpec
from archlab.trainers import Recipe

Schema = dict[str, Any]

_TEXT = {"type": "string"}
_BOUNDS = {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"}


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate_inner(self, schema: Any) -> Schema:
        """Pydantic leaves a bound under its own name when a validator comes first."""
        return {_BOUNDS.get(key, key): value for key, value in super().generate_inner(schema).items()}


def of(spec: type[BaseModel]) -> Schema:
    return spec.model_json_schema(schema_generator=_Generator)


def study() -> Schema:
    schema, recipe = of(StudySpec), of(Recipe)
    keys, parts = schema["properties"], schema["$defs"]
    recipe["properties"] = {"recipe": _TEXT} | recipe["properties"]
    parts |= {"Recipe": recipe, "Range": of(RangeSpec)} | _knobs(recipe["properties"])
    knobs = _ref("Knobs")
    keys["trainer"] |= _ref("Recipe")
    keys["space"]["anyOf"] = [_TEXT, knobs, {"type": "array", "items": knobs}]
    for key in ("data", "trainer", "tracking"):
        keys[key] = {"description": keys[key].pop("description"), "anyOf": [_TEXT, _only(keys[key], "$ref")]}
    parts["AblationSpec"]["properties"]["baseline"] |= knobs
    known = parts["SearchSpec"]["properties"]["start_with"]
    known |= {"type": ["array", "string"], "items": {"anyOf": [_TEXT, knobs]}}
    schema |= {"title": "archlab study", "required": ["data"]}
    return {"$schema": GenerateJsonSchema.schema_dialect} | schema


def _knobs(recipe: Schema) -> Schema:
    """A built-in family takes only its own knobs and the trainer's."""
    trainer = {TRAINER + name: _values(setting) for name, setting in recipe.items() if name != "precision"}
    families = [
        {
            "if": {"properties": {"family": {"const": name}}, "required": ["family"]},
            "then": {
                "properties": {knob: _values(each) for knob, each in of(family)["properties"].items()},
                "propertyNames": {
                    "anyOf": [{"enum": ["family", *family.model_fields]}, {"pattern": "^trainer"}]
                },
            },
        }
        for name, family in nets.FAMILIES.items()
    ]
    family = _values({"type": "string", "examples": list(nets.FAMILIES)})
    named = {"family": family, "trainer": {"type": "object"}}
    return {"Knobs": {"type": "object", "properties": named | trainer, "allOf": families}}


def _values(knob: Schema) -> Schema:
    """One value, a list of choices or a range."""
    notes = _only(knob, "description", "default")
    value = {key: item for key, item in knob.items() if key not in notes}
    return notes | {"anyOf": [value, {"type": "array", "items": value}, _ref("Range")]}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


def _only(schema: Schema, *keys: str) -> Schema:
    return {key: schema[key] for key in keys if key in schema}
