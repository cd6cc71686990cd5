"""A run as people see it. Each view reads the journal and gives JSON data of bounded size."""

from surefoot.views.cards import requests
from surefoot.views.export import mermaid, report
from surefoot.views.index import NAMES, view
from surefoot.views.reading import NotInRun, Reading

__all__ = ["NAMES", "NotInRun", "Reading", "mermaid", "report", "requests", "view"]
