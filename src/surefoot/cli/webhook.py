"""The `webhook` setting: a hook that posts each request which waits for a person."""

import os

from surefoot.errors import SurefootError
from surefoot.formatting import json_text
from surefoot.hooks import RequestCall

_SECONDS = 10


class Webhook:
    """`secret` names the variable that holds a bearer token."""

    def __init__(self, url: str, secret: str | None = None) -> None:
        self._url = url
        self._headers = {"Content-Type": "application/json"}
        if secret:
            if not (token := os.environ.get(secret, "").strip()):
                raise SurefootError(f"The webhook's secret {secret} is not set. Set that environment variable.")
            self._headers["Authorization"] = f"Bearer {token}"

    def on_request(self, call: RequestCall) -> None:
        import httpx2

        about = {"run_id": call.context.run_id, "scope": call.context.scope, "goal": call.goal}
        body = json_text(about | {"request": call.request.to_dict()})
        # The address may itself be a secret, so no error repeats it.
        try:
            response = httpx2.post(self._url, content=body, headers=self._headers, timeout=_SECONDS)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise SurefootError(f"it could not post request {call.request.id} ({type(error).__name__}).") from None
        if not response.is_success:
            raise SurefootError(f"request {call.request.id} was answered with HTTP {response.status_code}.")
