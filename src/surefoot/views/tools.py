"""The list of tools, as someone who writes a plan needs it."""

from surefoot.tools.annotations import annotation, literal
from surefoot.tools.catalog import Catalog
from surefoot.tools.tool import Tool
from surefoot.views.values import Data


def listed_tools(catalog: Catalog) -> list[Data]:
    return [_tool(tool, catalog.spelling(tool)) for tool in catalog]


def _tool(tool: Tool, spelling: str) -> Data:
    is_python, known = tool._interface is not None, tool._parameters
    parameters = []
    for name, schema in known.schemas.items():
        facts = schema if isinstance(schema, dict) else {}
        parameters.append(
            {
                "name": known.spellings[name],
                "type": annotation(schema, tool.parameters, is_python),
                "required": name in known.required,
                "default": literal(facts["default"]) if "default" in facts else None,
                "description": str(facts.get("description", "")),
            }
        )
    return {
        "name": tool.name,
        "spelling": spelling,
        "description": tool.description,
        "effect": tool.effect,
        "parameters": parameters,
        "returns": annotation(tool.returns, python=is_python) if tool.returns else None,
        "undoable": tool.undo is not None,
    }
