"""A planner writes a small program. It is checked, shown, and run in parallel by an executor that survives crashes."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from surefoot.agent import Agent
    from surefoot.attachments import Attachment
    from surefoot.conversations.api import Conversation
    from surefoot.decisions import Approve, Change, Deny, DidNotHappen, Edit, Happened, Reply
    from surefoot.errors import Refused, Retry, RunBusy, StoreError, SurefootError
    from surefoot.hooks import ModelCall, RequestCall, RunCall, ToolCall
    from surefoot.limits import Budget, Limits
    from surefoot.memory.scope import Memory
    from surefoot.models.base import Usage
    from surefoot.plan.problems import Problem
    from surefoot.plan.taint import Flow
    from surefoot.run import Request, Run, Step
    from surefoot.strategies import Graph, Tree
    from surefoot.team import Critic, Review, Specialist
    from surefoot.tools.context import Context, Preview, ToolContext
    from surefoot.tools.tool import Tool, adapt, tool
    from surefoot.toolsets.code import code_tools
    from surefoot.toolsets.folder import FolderLimits, folder_tools
    from surefoot.toolsets.mcp import browser_tools, mcp_tools
    from surefoot.toolsets.openapi import openapi_tools
    from surefoot.toolsets.shell import shell_tools
    from surefoot.toolsets.web import web_tools
    from surefoot.values.types import Image

# Each is imported when it is first used, so that the command starts quickly.
_HOMES = {
    "agent": "Agent",
    "conversations.api": "Conversation",
    "attachments": "Attachment",
    "hooks": "ModelCall RequestCall RunCall ToolCall",
    "decisions": "Approve Change Deny DidNotHappen Edit Happened Reply",
    "errors": "Refused Retry RunBusy StoreError SurefootError",
    "limits": "Budget Limits",
    "memory.scope": "Memory",
    "models.base": "Usage",
    "plan.taint": "Flow",
    "plan.problems": "Problem",
    "run": "Request Run Step",
    "strategies": "Graph Tree",
    "team": "Critic Review Specialist",
    "toolsets.openapi": "openapi_tools",
    "toolsets.code": "code_tools",
    "tools.context": "Context Preview ToolContext",
    "toolsets.folder": "FolderLimits folder_tools",
    "toolsets.mcp": "browser_tools mcp_tools",
    "toolsets.shell": "shell_tools",
    "tools.tool": "adapt Tool tool",
    "toolsets.web": "web_tools",
    "values.types": "Image",
}

__all__ = [
    "Agent", "Approve", "Attachment", "Budget", "Change", "Context", "Conversation", "Critic", "Deny", "DidNotHappen",
    "Edit", "Flow", "FolderLimits", "Graph", "Happened", "Image", "Limits", "Memory", "ModelCall", "Preview", "Problem",
    "Refused", "Reply", "Request", "RequestCall", "Retry", "Review", "Run", "RunBusy", "RunCall", "Specialist", "Step",
    "StoreError",
    "SurefootError", "Tool", "ToolCall", "ToolContext", "Tree", "Usage", "adapt", "browser_tools", "code_tools",
    "folder_tools", "mcp_tools", "openapi_tools", "shell_tools", "tool", "web_tools",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            globals()[name] = value = getattr(import_module(f"surefoot.{home}"), name)
            return value
    if name in ("cluster", "evals", "events", "learning", "testing", "text", "web", "world"):
        return import_module(f"surefoot.{name}")
    raise AttributeError(f"module 'surefoot' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
