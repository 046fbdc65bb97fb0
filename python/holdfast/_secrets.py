"""Moving the secrets in a dict of settings into environment variables, whose values holdfast does not store."""

import re
from typing import Any
from urllib.parse import unquote_plus

_SECRET_HEADER = re.compile("auth|cookie|credential|csrf|jwt|key|passw|secret|session|signature|token", re.IGNORECASE)
# These two match a name in lower case, without its punctuation.
_SECRET_NAME = re.compile(
    ".*(passw|credential).*|pass|pw|sig|appid"
    "|.*(auth|authorization|hmac|jwt|key|passcode|passphrase|pwd|secret|sessionid|signature|token)"
)
_HARMLESS_NAME = re.compile(".*(continuation|next|page|pagination)(key|token)|(end|group|issue|project|sort|start)key")

# The first group of each is the text before the secret, and the second is the secret.
_AFTER_SCHEME = re.compile(r"^(\s*(?:[A-Za-z]+ +)?)(\S.*?)\s*$")
_COOKIE_VALUE = re.compile(r"((?:^|;)[^=;]*=)([^;]+)")
_PARAMETER_VALUE = re.compile(r"([?&][^=&#]+=)([^&#]+)")


class Secrets:
    """Replaces each secret with `${HOLDFAST_SECRET_n}`. The same settings always give the same names."""

    def __init__(self) -> None:
        self.variables: dict[str, str] = {}

    def extract(self, settings: dict[str, Any]) -> dict[str, Any]:
        """The settings without their secrets. The binary itself leaves out the password of a proxy."""
        settings = dict(settings)
        for key in ("start", "sitemaps", "login"):
            if key in settings:
                settings[key] = self._in_request(key, settings[key])
        fetch = settings.get("fetch")
        if isinstance(fetch, dict) and isinstance(fetch.get("headers"), dict):
            headers = {name: self._in_header(name, value) for name, value in fetch["headers"].items()}
            settings["fetch"] = {**fetch, "headers": headers}
        if "page" in settings:
            settings["page"] = self._in_actions(settings["page"])
        return settings

    def _in_header(self, name: str, value: object) -> object:
        if not isinstance(value, str | int) or not _SECRET_HEADER.search(name):
            return value
        pattern = _COOKIE_VALUE if name.lower() == "cookie" and "=" in str(value) else _AFTER_SCHEME
        return pattern.sub(lambda found: found[1] + self._hide(found[2]), str(value))

    def _in_request(self, key: str, value: object) -> object:
        """Hides the secrets in a URL's query, and in the members of a body or a form."""
        if isinstance(value, dict):
            return {name: self._in_request(name, item) for name, item in value.items()}
        if isinstance(value, list):
            return [self._in_request(key, item) for item in value]
        if not isinstance(value, str):
            return value
        if _is_secret_name(key):
            return self._hide(value)
        if key in ("start", "sitemaps", "url"):
            return _PARAMETER_VALUE.sub(self._in_parameter, value)
        return value

    def _in_parameter(self, found: re.Match[str]) -> str:
        if "${" in found[2] or "{n}" in found[2] or not _is_secret_name(found[1]):
            return found[0]
        return found[1] + self._hide(unquote_plus(found[2]))

    def _in_actions(self, value: object) -> object:
        """Hides what a browser is to type into a field whose selector names a secret."""
        if isinstance(value, list):
            return [self._in_actions(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "actions" in value:
            return {**value, "actions": self._in_actions(value["actions"])}
        if isinstance(value.get("text"), str) and _is_secret_name(str(value.get("fill"))):
            return {**value, "text": self._hide(value["text"])}
        return value

    def _hide(self, secret: str) -> str:
        if not secret or "${" in secret:
            return secret
        name = f"HOLDFAST_SECRET_{len(self.variables) + 1}"
        self.variables[name] = secret
        return "${" + name + "}"


def _is_secret_name(name: str) -> bool:
    letters = re.sub("[^a-z]", "", name.lower())
    return bool(_SECRET_NAME.fullmatch(letters)) and not _HARMLESS_NAME.fullmatch(letters)
