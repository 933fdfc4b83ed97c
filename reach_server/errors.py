"""Failures that are told to a caller or an operator. Any other exception is a fault in the server."""

from typing import ClassVar


class ReachError(Exception):
    """Its text is safe to show. The attributes mirror ErrorReason in the protos."""

    reason: ClassVar[str] = "INTERNAL"
    grpc_code: ClassVar[str] = "INTERNAL"
    http_status: ClassVar[int] = 500


class KeyInvalid(ReachError):
    reason, grpc_code, http_status = "KEY_INVALID", "UNAUTHENTICATED", 401


class RoleMissing(ReachError):
    reason, grpc_code, http_status = "ROLE_MISSING", "PERMISSION_DENIED", 403


class NotPermitted(ReachError):
    reason, grpc_code, http_status = "NOT_PERMITTED", "PERMISSION_DENIED", 403


class InvalidRequest(ReachError):
    reason, grpc_code, http_status = "INVALID_REQUEST", "INVALID_ARGUMENT", 400


class LimitExceeded(InvalidRequest):
    reason, grpc_code, http_status = "LIMIT_EXCEEDED", "INVALID_ARGUMENT", 413


class NotFound(ReachError):
    reason, grpc_code, http_status = "NOT_FOUND", "NOT_FOUND", 404


class Conflict(ReachError):
    reason, grpc_code, http_status = "CONFLICT", "FAILED_PRECONDITION", 409


class Overloaded(ReachError):
    reason, grpc_code, http_status = "OVERLOADED", "RESOURCE_EXHAUSTED", 429


class StoreUnavailable(ReachError):
    reason, grpc_code, http_status = "STORE_UNAVAILABLE", "UNAVAILABLE", 503


class DependencyUnavailable(ReachError):
    reason, grpc_code, http_status = "DEPENDENCY_UNAVAILABLE", "UNAVAILABLE", 503


class SetupError(ReachError):
    """The server cannot start, or a file cannot be used. The text names the cause and the remedy."""


def check_limit(what: str, size: int, most: int, unit: str = "characters") -> None:
    if size > most:
        raise LimitExceeded(f"{what} has {size:,} {unit}; the limit is {most:,}")
