"""The limit on JSON's structure. Parsed, an empty object takes twenty times the memory of its text."""

MAX_CONTAINERS = 500_000
TOO_MANY_CONTAINERS = f"A body may hold {MAX_CONTAINERS} objects and lists. Send this in parts."


def has_too_many_containers(body: bytes) -> bool:
    return body.count(b"{") + body.count(b"[") > MAX_CONTAINERS
