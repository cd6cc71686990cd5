"""A run as people see it. Each view reads the journal and gives JSON data of bounded size."""

from surefoot.views.deciding import requests
from surefoot.views.index import NAMES, view
from surefoot.views.mermaid import mermaid
from surefoot.views.reading import NotInRun, Reading
from surefoot.views.report import report

__all__ = ["NAMES", "NotInRun", "Reading", "mermaid", "report", "requests", "view"]
